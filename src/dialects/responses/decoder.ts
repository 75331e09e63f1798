import { asCount, asList, asObject, asString, asText, contentText, isObject, type Json } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { type Draft, withOtherReadings } from '../reply/calls.ts';
import type { Tally } from '../reply/tally.ts';
import { outputWithReasoning } from '../reply/usage.ts';
import type { Decoder } from '../types.ts';
import { callIn, resultItem } from './items.ts';

export const LAST_EVENTS = new Set(['response.completed', 'response.incomplete', 'response.failed']);

const PAID_TOOLS = [
  ['web_search_call', 'web_searches'],
  ['file_search_call', 'storage_searches'],
  ['image_generation_call', 'image_generation_call'],
  ['code_interpreter_call', 'code_interpreter_call'],
] as const;

/** Opening a page that a search found is free. */
function isPaidUse(item: Json, type: string): boolean {
  return item.type === type && (type !== 'web_search_call' || (asObject(item.action).type ?? 'search') === 'search');
}

/** A stream gives each call up to four times, and different clients run different copies. */
interface Streamed {
  readonly draft: Draft;
  hasDeltas: boolean;
  done: ToolCall | undefined;
}

export class ResponsesDecoder implements Decoder {
  readonly #tally: Tally;
  readonly #streamed: Streamed[] = [];
  /** Keyed by item id, call id and output index, because no server sends all three. */
  readonly #byKey = new Map<string | number, Streamed>();
  /** From `arguments.done` events and from the output of the whole response. */
  readonly #restated: ToolCall[] = [];
  /** The type of each call's item, by the call's id. */
  readonly #types = new Map<string, string>();
  #textSource: 'deltas' | 'items' | undefined;

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  read(event: Json): void {
    const type = asString(event.type);
    if (type === 'response.output_text.delta') {
      this.#textSource = 'deltas';
      this.#tally.addText(asString(event.delta));
    } else if (/^response\.(?:function_call_arguments|custom_tool_call_input)\./.test(type)) {
      this.#readArguments(event);
    } else if (isObject(event.item)) {
      this.#readItem(event.item, asCount(event.output_index), type === 'response.output_item.done');
    } else if (isObject(event.response)) {
      this.#readResponse(event.response, LAST_EVENTS.has(type));
    } else if (Array.isArray(event.output)) {
      this.#readResponse(event, true);
    } else if (/(?:text|reasoning|refusal)\.delta$/.test(type)) {
      this.#tally.countOutput(asString(event.delta));
    }
    if (type === 'error' || type === 'response.failed') this.#tally.fail();
  }

  calls(): ToolCall[] {
    const assembled = this.#streamed.filter(({ hasDeltas }) => hasDeltas).map(({ draft }) => draft);
    return withOtherReadings(
      this.#streamed.map(({ draft, done }) => done ?? draft),
      [...assembled, ...this.#restated],
    );
  }

  resultsSaying(text: string): Json[] {
    return [...this.#types].map(([id, type]) => resultItem(type, id, text));
  }

  #readItem(item: Json, index: number | undefined, isDone: boolean): void {
    for (const [type, unit] of PAID_TOOLS) {
      if (isDone && isPaidUse(item, type)) this.#tally.serverTools[unit] = (this.#tally.serverTools[unit] ?? 0) + 1;
    }
    if (isDone && this.#textSource !== 'deltas') this.#readText(item);
    const call = callIn(item);
    if (!call || !this.#tally.admitCall({ ...call, id: call.id + asString(item.id) })) return;
    this.#types.set(call.id, asString(item.type));
    const keys = [asString(item.id), call.id, index ?? ''].filter((key) => key !== '');
    let streamed = isDone ? this.#find(keys) : undefined;
    if (!streamed || streamed.done) {
      this.#tally.countOutput(call.arguments);
      // A function's arguments normally start empty. If they do not, a client may run them, so they are judged too.
      streamed = { draft: call, hasDeltas: item.type === 'function_call' && call.arguments !== '', done: undefined };
      this.#streamed.push(streamed);
      for (const key of keys) this.#byKey.set(key, streamed);
    }
    if (isDone) streamed.done = call;
  }

  #readArguments(event: Json): void {
    const text = asText(event.delta ?? event.arguments ?? event.input);
    const name = asString(event.name);
    if (!this.#tally.admitCall({ name, arguments: text })) return;
    const streamed = this.#find([asString(event.item_id), asCount(event.output_index) ?? '']) ?? this.#streamed.at(-1);
    if (!streamed) {
      this.#tally.giveUp();
    } else if (event.delta === undefined) {
      this.#restated.push({ id: streamed.draft.id, name: name || streamed.draft.name, arguments: text });
    } else {
      this.#tally.countOutput(text);
      streamed.draft.arguments += text;
      streamed.hasDeltas ||= text !== '';
    }
  }

  #readResponse(response: Json, isLast: boolean): void {
    this.#tally.identify(response.id, response.model);
    const needsText = isLast && !this.#textSource;
    for (const item of asList(response.output).map(asObject)) {
      if (needsText) this.#readText(item);
      const call = callIn(item);
      if (!call || !this.#tally.admitCall(call)) continue;
      if (this.#streamed.length === 0) this.#tally.countOutput(call.arguments);
      this.#types.set(call.id, asString(item.type));
      this.#restated.push(call);
    }
    const usage = asObject(response.usage);
    const details = asObject(usage.input_tokens_details);
    this.#tally.report('input', usage.input_tokens);
    this.#tally.report('cachedInput', details.cached_tokens);
    this.#tally.report('cacheWrite', details.cache_write_tokens);
    this.#tally.report('output', outputWithReasoning(usage, this.#tally.model));
    this.#tally.reportDetails('responses', usage);
    if (typeof response.service_tier === 'string') this.#tally.serviceTier = response.service_tier;
    for (const [type, unit] of PAID_TOOLS) {
      const uses = asList(response.output).filter((item) => isPaidUse(asObject(item), type)).length;
      if (uses > (this.#tally.serverTools[unit] ?? 0)) this.#tally.serverTools[unit] = uses;
    }
    if (response.status === 'failed') this.#tally.fail();
    if (isLast) this.#tally.finish();
  }

  /** Reads only the assistant's text, because a compacted conversation also includes the user's messages. */
  #readText(item: Json): void {
    this.#tally.hasMedia ||= item.type === 'image_generation_call';
    if (item.type !== 'message' || (item.role ?? 'assistant') !== 'assistant') return;
    this.#textSource = 'items';
    this.#tally.addText(contentText(item.content));
  }

  #find(keys: readonly (string | number)[]): Streamed | undefined {
    return keys.map((key) => this.#byKey.get(key)).find((streamed) => streamed !== undefined);
  }
}
