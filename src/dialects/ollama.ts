import { asList, asObject, asString, type Json, parseJson } from '../base/json.ts';
import type { Refusal } from '../policy/decision.ts';
import type { ToolCall } from '../policy/facts.ts';
import { readChatCall, readChatMessage } from './chat/request.ts';
import { ollamaError, only, wording } from './local-reply.ts';
import type { Tally } from './reply/tally.ts';
import type { Body } from './request/body.ts';
import { ListedHistory, promptHistory } from './request/history.ts';
import type { Decoder, Dialect, ReplySoFar, Writer } from './types.ts';

export const ollamaChat: Dialect = {
  name: 'ollama-chat',
  route: /\/api\/chat$/,
  framing: 'ndjson',
  readRequest(body) {
    const history = new ListedHistory(body.list('messages'), readChatMessage);
    return { history, outputLimits: outputLimits(body), onlyLoads: history.messageCount === 0 };
  },
  decoder: (tally) => new OllamaDecoder(tally),
  writer: () => new OllamaWriter((content, more) => ({ message: { role: 'assistant', content, ...more } })),
  error: ollamaError,
};

export const ollamaGenerate: Dialect = {
  ...ollamaChat,
  name: 'ollama-generate',
  route: /\/api\/generate$/,
  readRequest(body) {
    return {
      history: promptHistory(body, 'prompt'),
      outputLimits: outputLimits(body),
      onlyLoads: !body.hasText('prompt') && !body.hasText('suffix'),
      // The client would keep the reply's `context` as its history, and only the server can make one.
      keepsReplyAsHistory: () => body.list('context').count > 0,
    };
  },
  writer: () => new OllamaWriter((response) => ({ response })),
};

function outputLimits(body: Body): unknown[] {
  return [body.object('options')?.value('num_predict')];
}

function textOf(line: Json): string {
  return asString(asObject(line.message).content ?? line.response);
}

class OllamaDecoder implements Decoder {
  readonly #tally: Tally;
  readonly #calls: ToolCall[] = [];

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  read(line: Json): void {
    const said = asObject(line.message ?? line);
    this.#tally.identify(undefined, line.model);
    this.#tally.addText(textOf(line));
    this.#tally.countOutput(asString(said.thinking));
    if (said.tool_calls && !Array.isArray(said.tool_calls)) this.#tally.giveUp();
    for (const call of asList(said.tool_calls).map(readChatCall)) {
      this.#tally.countOutput(call.arguments);
      if (this.#tally.admitCall(call)) this.#calls.push(call);
    }
    this.#tally.report('input', line.prompt_eval_count);
    this.#tally.report('cachedInput', line.prompt_eval_cached_count);
    this.#tally.report('output', line.eval_count);
    this.#tally.isRemote ||= Boolean(line.remote_host);
    if (line.done) this.#tally.finish();
  }

  calls(): ToolCall[] {
    return [...this.#calls];
  }
}

class OllamaWriter implements Writer {
  ended = false;
  readonly #saying: (text: string, more?: Json) => Json;
  #hasText = false;

  constructor(saying: (text: string, more?: Json) => Json) {
    this.#saying = saying;
  }

  sent(line: Json): void {
    this.ended ||= Boolean(line.done);
    this.#hasText ||= textOf(line) !== '';
  }

  /** Sends an empty message, because Open WebUI parses every line as JSON and would fail on a blank one. */
  keepAlive(reply: ReplySoFar): string {
    return `${JSON.stringify(this.#line(reply, ''))}\n`;
  }

  failure(error: string): string {
    return `${error}\n`;
  }

  ending(refusal: Refusal, reply: ReplySoFar): string {
    const lines = [this.#line(reply, wording(refusal, this.#hasText), calling(refusal)), this.#lastLine(reply, '')];
    return lines.map((line) => `${JSON.stringify(line)}\n`).join('');
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    const thinking = refusal.standIn && only(reply.firstCall?.message, 'thinking');
    return this.#lastLine(reply, wording(refusal), { ...thinking, ...calling(refusal) });
  }

  #line({ model }: ReplySoFar, text: string, more?: Json): Json {
    return { model, created_at: new Date().toISOString(), ...this.#saying(text, more), done: false };
  }

  #lastLine(reply: ReplySoFar, text: string, more?: Json): Json {
    const { input, output } = reply.usage;
    return {
      ...this.#line(reply, text, more),
      done: true,
      done_reason: 'stop',
      prompt_eval_count: input,
      eval_count: output,
    };
  }
}

function calling({ standIn }: Refusal): Json {
  const call = standIn?.call;
  if (!call) return {};
  const callee = { index: 0, name: call.name, arguments: parseJson(call.arguments) };
  return { tool_calls: [{ id: call.id || undefined, function: callee }] };
}
