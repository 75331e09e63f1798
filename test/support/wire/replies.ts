import type { DialectName } from '../../../src/dialects/types.ts';
import type { ToolCall } from '../../../src/policy/facts.ts';
import { anthropicContent, chatCall, functionCallItem, geminiCall, ollamaCall } from './requests.ts';

type Json = Record<string, unknown>;

export interface ReplyScript {
  model: string;
  stream: boolean;
  /** Streamed a word at a time. */
  text: string;
  /** Where the wire carries arguments as an object, they must be JSON. */
  calls?: readonly ToolCall[];
  /** On the Responses API, the calls are to custom tools, whose input is free text. */
  freeText?: boolean;
  /** 10 in and 5 out unless given. Null leaves usage out. */
  usage?: { input: number; output: number } | null;
  /** The same fixed id unless given. */
  id?: string;
  /** What comes before the text: blocks of Messages, items of Responses, or further members of a chat message. */
  before?: readonly Json[];
  /** Further members of each call, for chat and Messages. */
  onCall?: Json;
  /** Where Anthropic runs the model's code. */
  container?: Json | null;
}

export interface ScriptedReply {
  contentType: string;
  /** One event each. */
  chunks: string[];
}

type Script = Required<ReplyScript>;

const CREATED = 1_700_000_000;
const DONE = 'data: [DONE]\n\n';

const data = (event: Json) => `data: ${JSON.stringify(event)}\n\n`;
const named = (event: Json) => `event: ${event.type}\n${data(event)}`;
const words = (text: string) => text.match(/\s*\S+|\s+/g) ?? [];
const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

/** Each gives the events of a stream, or one document. */
const WRITERS: Record<DialectName, (script: Script) => string[] | Json> = {
  chat,
  completions,
  responses,
  messages,
  llamacpp,
  gemini,
  'ollama-chat': (script) =>
    ollama(script, (content, calls) => ({
      message: { role: 'assistant', content, ...(calls.length > 0 && { tool_calls: calls.map(ollamaCall) }) },
    })),
  'ollama-generate': (script) => ollama({ ...script, calls: [] }, (response) => ({ response })),
};

export function scriptedReply(name: DialectName, script: ReplyScript): ScriptedReply {
  const { calls = [], usage = { input: 10, output: 5 }, id = 'scripted-1', freeText = false } = script;
  const reply = WRITERS[name]({ before: [], onCall: {}, container: null, ...script, calls, usage, id, freeText });
  if (!Array.isArray(reply)) return { contentType: 'application/json', chunks: [JSON.stringify(reply)] };
  return { contentType: name.startsWith('ollama') ? 'application/x-ndjson' : 'text/event-stream', chunks: reply };
}

function openAiUsage({ usage }: Script) {
  if (!usage) return undefined;
  const { input, output } = usage;
  return { usage: { prompt_tokens: input, completion_tokens: output, total_tokens: input + output } };
}

function openAiStream(script: Script, head: Json, choices: Json[]) {
  const usage = openAiUsage(script);
  return [
    ...choices.map((choice) => data({ ...head, choices: [{ index: 0, finish_reason: null, ...choice }] })),
    ...(usage ? [data({ ...head, choices: [], ...usage })] : []),
    DONE,
  ];
}

function chat(script: Script) {
  const { id, model, text, calls, before, onCall } = script;
  const entryOf = (call: ToolCall) => ({ ...chatCall(call), ...onCall });
  const head = { id, object: 'chat.completion', created: CREATED, model };
  const finish = { finish_reason: calls.length > 0 ? 'tool_calls' : 'stop' };
  if (!script.stream) {
    const message = { role: 'assistant', content: text, ...(calls.length > 0 && { tool_calls: calls.map(entryOf) }) };
    Object.assign(message, ...before);
    return { ...head, choices: [{ index: 0, message, ...finish }], ...openAiUsage(script) };
  }
  const fragments = calls.flatMap((call, index) => [
    { index, ...entryOf({ ...call, arguments: '' }) },
    ...halves(call.arguments).map((half) => ({ index, function: { arguments: half } })),
  ]);
  return openAiStream(script, { ...head, object: 'chat.completion.chunk' }, [
    { delta: { role: 'assistant', content: '' } },
    ...before.map((delta) => ({ delta })),
    ...words(text).map((content) => ({ delta: { content } })),
    ...fragments.map((fragment) => ({ delta: { tool_calls: [fragment] } })),
    { delta: {}, ...finish },
  ]);
}

function completions(script: Script) {
  const { id, model, text } = script;
  const head = { id, object: 'text_completion', created: CREATED, model };
  if (!script.stream) return { ...head, choices: [{ index: 0, text, finish_reason: 'stop' }], ...openAiUsage(script) };
  return openAiStream(script, head, [...words(text).map((text) => ({ text })), { text: '', finish_reason: 'stop' }]);
}

function responses({ id, model, stream, text, calls, usage, freeText, before }: Script) {
  const [key, streamed] = freeText ? ['input', 'custom_tool_call_input'] : ['arguments', 'function_call_arguments'];
  const itemOf = (call: ToolCall) =>
    freeText
      ? { type: 'custom_tool_call', call_id: call.id, name: call.name, input: call.arguments }
      : functionCallItem(call);
  const part = { type: 'output_text', text, annotations: [] };
  const message = { id: `msg_${id}`, type: 'message', role: 'assistant', status: 'completed', content: [part] };
  const callItems = calls.map((call, index) => ({ id: `fc_${id}_${index}`, ...itemOf(call), status: 'completed' }));
  const head = { id, object: 'response', created_at: CREATED, model };
  const response = {
    ...head,
    status: 'completed',
    output: [...before, ...(text ? [message] : []), ...callItems],
    usage: usage && {
      input_tokens: usage.input,
      output_tokens: usage.output,
      total_tokens: usage.input + usage.output,
    },
  };
  if (!stream) return response;

  const events: Json[] = [{ type: 'response.created', response: { ...head, status: 'in_progress', output: [] } }];
  const addItem = (item: Json, opening: Json, inside: Json[]) => {
    const place = { output_index: response.output.indexOf(item as typeof message) };
    events.push(
      { type: 'response.output_item.added', ...place, item: { ...item, status: 'in_progress', ...opening } },
      ...inside.map((event) => ({ ...event, item_id: item.id, ...place })),
      { type: 'response.output_item.done', ...place, item },
    );
  };
  for (const item of before) {
    const thoughts = ((item.summary ?? []) as { text: string }[]).flatMap(({ text }, index) => [
      { type: 'response.reasoning_summary_part.added', summary_index: index, part: { type: 'summary_text', text: '' } },
      ...words(text).map((delta) => ({ type: 'response.reasoning_summary_text.delta', summary_index: index, delta })),
    ]);
    addItem(item, { summary: [], encrypted_content: undefined }, thoughts);
  }
  if (text) {
    const inside = [
      { type: 'response.content_part.added', part: { ...part, text: '' } },
      ...words(text).map((delta) => ({ type: 'response.output_text.delta', delta })),
      { type: 'response.output_text.done', text },
      { type: 'response.content_part.done', part },
    ];
    addItem(
      message,
      { content: [] },
      inside.map((event) => ({ ...event, content_index: 0 })),
    );
  }
  for (const [index, call] of calls.entries()) {
    addItem(callItems[index] as Json, { [key]: '' }, [
      ...halves(call.arguments).map((delta) => ({ type: `response.${streamed}.delta`, delta })),
      { type: `response.${streamed}.done`, [key]: call.arguments },
    ]);
  }
  events.push({ type: 'response.completed', response });
  return events.map((event, sequence) => named({ ...event, sequence_number: sequence }));
}

function messages({ id, model, stream, text, calls, usage, before, onCall, container }: Script) {
  const head = { id, type: 'message', role: 'assistant', model };
  const stop = {
    stop_reason: calls.length > 0 ? 'tool_use' : 'end_turn',
    stop_sequence: null,
    ...(container && { container }),
  };
  const input = usage && { input_tokens: usage.input };
  const output = usage && { output_tokens: usage.output };
  if (!stream) {
    const said = anthropicContent(text, calls).map((block) =>
      block.type === 'text' ? block : { ...block, ...onCall },
    );
    return { ...head, content: [...before, ...said], ...stop, usage: { ...input, ...output } };
  }

  const textBlock = {
    opening: { type: 'text', text: '' },
    deltas: words(text).map((text) => ({ type: 'text_delta', text })),
  };
  const callBlocks = calls.map((call) => ({
    opening: { type: 'tool_use', id: call.id, name: call.name, input: {}, ...onCall },
    deltas: halves(call.arguments).map((half) => ({ type: 'input_json_delta', partial_json: half })),
  }));
  return [
    { type: 'message_start', message: { ...head, content: [], stop_reason: null, usage: { ...input } } },
    ...[...before.map(streamedBlock), ...(text ? [textBlock] : []), ...callBlocks].flatMap(
      ({ opening, deltas }, index) => [
        { type: 'content_block_start', index, content_block: opening },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ],
    ),
    { type: 'message_delta', delta: stop, usage: { ...output } },
    { type: 'message_stop' },
  ].map(named);
}

function streamedBlock(block: Json) {
  if (block.type !== 'thinking') return { opening: block, deltas: [] };
  const thoughts = words(String(block.thinking)).map((thinking) => ({ type: 'thinking_delta', thinking }));
  return {
    opening: { type: 'thinking', thinking: '', signature: '' },
    deltas: [...thoughts, { type: 'signature_delta', signature: block.signature }],
  };
}

function ollama(
  { model, stream, text, calls, usage }: Script,
  saying: (text: string, calls: readonly ToolCall[]) => Json,
) {
  const head = { model, created_at: new Date(CREATED * 1000).toISOString() };
  const end = {
    done: true,
    done_reason: 'stop',
    ...(usage && { prompt_eval_count: usage.input, eval_count: usage.output }),
  };
  if (!stream) return { ...head, ...saying(text, calls), ...end };
  return [
    ...words(text).map((word) => ({ ...saying(word, []), done: false })),
    ...calls.map((call) => ({ ...saying('', [call]), done: false })),
    { ...saying('', []), ...end },
  ].map((line) => `${JSON.stringify({ ...head, ...line })}\n`);
}

function llamacpp({ model, stream, text, usage }: Script) {
  const end = {
    index: 0,
    stop: true,
    model,
    ...(usage && { tokens_evaluated: usage.input, tokens_predicted: usage.output }),
  };
  if (!stream) return { content: text, ...end };
  return [...words(text).map((content) => ({ index: 0, content, stop: false })), { content: '', ...end }].map(data);
}

function gemini({ id, model, stream, text, calls, usage }: Script) {
  const saying = (parts: Json[], more?: Json) => ({
    candidates: [{ content: { role: 'model', parts }, index: 0, ...more }],
    modelVersion: model,
    responseId: id,
  });
  const last = (parts: Json[]) => ({
    ...saying(parts, { finishReason: 'STOP' }),
    ...(usage && { usageMetadata: { promptTokenCount: usage.input, candidatesTokenCount: usage.output } }),
  });
  if (!stream) return last([...(text ? [{ text }] : []), ...calls.map(geminiCall)]);
  const parts = [...words(text).map((word) => ({ text: word })), ...calls.map(geminiCall)];
  return [...parts.map((part) => saying([part])), last([{ text: '' }])].map(data);
}
