import type { DialectName } from '../../../src/dialects/types.ts';
import type { ToolCall } from '../../../src/policy/facts.ts';
import { type RequestScript, requestBody } from './requests.ts';
import { pathOf } from './routes.ts';

export interface SdkQuestion extends RequestScript {
  headers?: Record<string, string>;
}

export interface SdkAnswer {
  text: string;
  calls: ToolCall[];
}

/** With the reply as the SDK gives it, in the form that a client keeps for its history. */
export interface WholeAnswer extends SdkAnswer {
  kept?: object;
}

interface Asking {
  origin: string;
  model: string;
  stream: boolean;
  headers: Record<string, string>;
  /** Typed so that every SDK takes it as its own parameters. */
  body: never;
}

/**
 * Asks through the dialect's real SDK, with its stream helper where it has one, and no retries. `baseUrl` has no `/v1`.
 * Each SDK is loaded on first use, which spares most test files a second.
 */
export async function askWithSdk(name: DialectName, baseUrl: string, question: SdkQuestion): Promise<SdkAnswer> {
  const { text, calls } = await askForWhole(name, baseUrl, question);
  return { text, calls };
}

export function askForWhole(name: DialectName, baseUrl: string, question: SdkQuestion): Promise<WholeAnswer> {
  const { model, stream, headers = {} } = question;
  return CLIENTS[name]({
    origin: baseUrl.replace(/\/$/, ''),
    model,
    stream,
    headers,
    body: requestBody(name, question) as never,
  });
}

const CLIENTS: Record<DialectName, (asking: Asking) => Promise<WholeAnswer>> = {
  async chat(asking) {
    const { completions } = (await openAi(asking)).chat;
    const { body, stream } = asking;
    const reply = stream ? await completions.stream(body).finalChatCompletion() : await completions.create(body);
    const message = reply.choices[0]?.message;
    const calls = (message?.tool_calls ?? []).map((call) =>
      call.type === 'custom'
        ? { id: call.id, name: call.custom.name, arguments: call.custom.input }
        : { id: call.id, name: call.function.name, arguments: call.function.arguments },
    );
    return { text: message?.content ?? '', calls, kept: message };
  },

  async completions(asking) {
    const pieces = await piecesOf(await (await openAi(asking)).completions.create(asking.body));
    return { text: pieces.map((piece) => piece.choices[0]?.text ?? '').join(''), calls: [] };
  },

  async responses(asking) {
    const { responses } = await openAi(asking);
    const { body, stream } = asking;
    const kept = stream ? await responses.stream(body).finalResponse() : await responses.create(body);
    const { output } = kept;
    const parts = output.flatMap((item) => (item.type === 'message' ? item.content : []));
    return {
      kept,
      text: parts.map((part) => (part.type === 'output_text' ? part.text : '')).join(''),
      calls: output.flatMap((item) =>
        item.type === 'function_call' ? [{ id: item.call_id, name: item.name, arguments: item.arguments }] : [],
      ),
    };
  },

  async messages({ origin, headers, body, stream }) {
    const { Anthropic } = await import('@anthropic-ai/sdk');
    const options = { baseURL: origin, apiKey: 'test', authToken: null, maxRetries: 0, defaultHeaders: headers };
    const { messages } = new Anthropic(options);
    const kept = stream ? await messages.stream(body).finalMessage() : await messages.create(body);
    const { content } = kept;
    return {
      kept,
      text: content.map((block) => (block.type === 'text' ? block.text : '')).join(''),
      calls: content.flatMap((block) =>
        block.type === 'tool_use' ? [{ id: block.id, name: block.name, arguments: JSON.stringify(block.input) }] : [],
      ),
    };
  },

  async 'ollama-chat'(asking) {
    const messages = (await piecesOf(await (await ollama(asking)).chat(asking.body))).map((line) => line.message);
    const calls = messages.flatMap((message) => message.tool_calls ?? []);
    return {
      kept: { role: 'assistant', content: messages.map((message) => message.content).join(''), tool_calls: calls },
      text: messages.map((message) => message.content).join(''),
      calls: calls.map((call) => ({
        id: (call as { id?: string }).id ?? '',
        name: call.function.name,
        arguments: JSON.stringify(call.function.arguments),
      })),
    };
  },

  async 'ollama-generate'(asking) {
    const lines = await piecesOf(await (await ollama(asking)).generate(asking.body));
    return { text: lines.map((line) => line.response).join(''), calls: [] };
  },

  async gemini({ origin, model, headers, body, stream }) {
    const { GoogleGenAI } = await import('@google/genai');
    const { models } = new GoogleGenAI({ vertexai: false, apiKey: 'test', httpOptions: { baseUrl: origin, headers } });
    const { contents, ...config } = body as { contents: never };
    const asked = { model, contents, config };
    const pieces = await piecesOf(await (stream ? models.generateContentStream(asked) : models.generateContent(asked)));
    const parts = pieces.flatMap((piece) => piece.candidates?.[0]?.content?.parts ?? []);
    return {
      kept: { role: 'model', parts },
      text: parts.map((part) => (part.thought ? '' : (part.text ?? ''))).join(''),
      calls: parts.flatMap(({ functionCall: call }) =>
        call ? [{ id: call.id ?? '', name: call.name ?? '', arguments: JSON.stringify(call.args) }] : [],
      ),
    };
  },

  // llama.cpp has no SDK of its own, but OpenAI's can post to any route and read its events.
  async llamacpp(asking) {
    const client = (await openAi(asking)).withOptions({ baseURL: asking.origin });
    const { body, stream } = asking;
    const pieces = await piecesOf(
      await client.post<{ content: string; stop: boolean }>(pathOf('llamacpp'), { body, stream }),
    );
    if (!pieces.at(-1)?.stop) throw new Error('the reply ended without "stop": true');
    return { text: pieces.map((piece) => piece.content).join(''), calls: [] };
  },
};

async function openAi({ origin, headers }: Asking) {
  const { OpenAI } = await import('openai');
  return new OpenAI({ baseURL: `${origin}/v1`, apiKey: 'test', maxRetries: 0, defaultHeaders: headers });
}

async function ollama({ origin, headers }: Asking) {
  const { Ollama } = await import('ollama');
  return new Ollama({ host: origin, headers });
}

async function piecesOf<Piece extends object>(reply: Piece | AsyncIterable<Piece>): Promise<Piece[]> {
  if (!(Symbol.asyncIterator in reply)) return [reply];
  const pieces: Piece[] = [];
  for await (const piece of reply as AsyncIterable<Piece>) pieces.push(piece);
  return pieces;
}
