import { asCount, asList, asObject, asString, contentText, type Json, parseJson } from '../../base/json.ts';
import type { OwnCall, Refusal } from '../../policy/decision.ts';
import { beforeFirstCall, COMMENT_EVENT, callId, namedEvent, newId, only, unixTime, wording } from '../local-reply.ts';
import type { Asked, Note, ReplySoFar, Writer } from '../types.ts';
import { LAST_EVENTS } from './decoder.ts';
import { callIn } from './items.ts';
import { itemJson, type SentItem, SentOutput } from './sent-output.ts';

export class ResponsesWriter implements Writer {
  ended = false;
  #created = false;
  #sequence = -1;
  readonly #output = new SentOutput();
  readonly #asked: Asked;

  constructor(asked: Asked) {
    this.#asked = asked;
  }

  sent(event: Json, size: number): void {
    this.#created ||= event.type === 'response.created';
    this.ended ||= LAST_EVENTS.has(asString(event.type));
    this.#sequence = asCount(event.sequence_number) ?? this.#sequence + 1;
    this.#output.apply(event, size);
  }

  /** OpenAI's SDK replaces all it has gathered with this event's response, so the items so far must be in it. */
  keepAlive(reply: ReplySoFar): string {
    if (!this.#created) return COMMENT_EVENT;
    const response = responseJson(reply, 'in_progress', this.#output.items.map(itemJson));
    return namedEvent('response.in_progress', { sequence_number: this.#sequence, response });
  }

  fits(reply: ReplySoFar, note?: Note): boolean {
    if (!this.#asked.isStored) {
      // Reasoning that is cut short lacks its encrypted content, without which it cannot be sent back.
      const newest = this.#output.items.at(-1);
      return Boolean(reply.firstCall) || newest?.fields.type !== 'reasoning' || newest.done;
    }
    // The client may refer to a stored reply's items by id, so a note must reuse the ids of the one stored call.
    if (!note?.call) return false;
    const replaced = replacedIn(reply);
    if (replaced && replaced.type !== callItem(note.call, reply).type) return false;
    return note.replaces === 1 || note.resendsCalls;
  }

  /**
   * OpenAI's SDKs throw at the first event. Codex reads the second, and retries unless the code is `invalid_prompt`.
   */
  failure(json: string, reply: ReplySoFar): string {
    const error = asObject(asObject(parseJson(json)).error);
    const failed = { ...responseJson(reply, 'failed', []), error: { code: 'invalid_prompt', message: error.message } };
    return (
      namedEvent('error', { ...only(error, 'code', 'message', 'param'), error, sequence_number: this.#sequence + 1 }) +
      namedEvent('response.failed', { response: failed, sequence_number: this.#sequence + 2 })
    );
  }

  /** The response ends as completed, because Codex retries one that failed or is incomplete. */
  ending(refusal: Refusal, soFar: ReplySoFar): string {
    const reply = { ...soFar, id: soFar.id ?? newId('resp_') };
    const { items } = this.#output;
    let events = '';
    const send = (type: string, data: Json): void => {
      const event = { sequence_number: this.#sequence + 1, ...data };
      events += namedEvent(type, event);
      this.sent({ type, ...event }, 0);
    };

    if (!this.#created) send('response.created', { response: responseJson(reply, 'in_progress', []) });
    // Open calls are left open, because the client would run a call that is closed.
    for (const [index, item] of items.entries()) if (!item.done && !callIn(item.fields)) close(item, index, send);
    const output = items.filter((item) => item.done).map(itemJson);
    const own = itemsOf(wording(refusal), refusal, reply);
    for (const item of own) (item.type === 'message' ? sendMessage : sendCall)(item, items.length, send);
    send('response.completed', { response: responseJson(reply, 'completed', [...output, ...own]) });
    return events;
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    const { kept, rest } = beforeFirstCall(refusal.standIn && reply.firstCall?.output, wording(refusal), textOf);
    return responseJson(reply, 'completed', [...kept, ...itemsOf(rest, refusal, reply)]);
  }
}

type Send = (type: string, data: Json) => void;

function textOf(item: Json): string | undefined {
  if (callIn(item)) return undefined;
  return item.type === 'message' ? contentText(item.content) : '';
}

function replacedIn({ firstCall }: ReplySoFar): Json | undefined {
  return [firstCall?.item, ...asList(firstCall?.output)].map(asObject).find(callIn);
}

function itemsOf(text: string, { standIn }: Refusal, reply: ReplySoFar): Json[] {
  const call = standIn?.call;
  return [...(text ? [messageItem(text)] : []), ...(call ? [callItem(call, reply)] : [])];
}

function sendMessage(message: Json, index: number, send: Send): void {
  const content = asList(message.content).map(asObject);
  const opened = { ...message, status: 'in_progress', content: [] };
  const place = { item_id: message.id, output_index: index, content_index: 0 };
  send('response.output_item.added', { output_index: index, item: opened });
  send('response.content_part.added', { ...place, part: textPart('') });
  send('response.output_text.delta', { ...place, delta: content[0]?.text, logprobs: [] });
  close({ fields: opened, content, summary: [], partOpen: true, textOpen: true, done: false }, index, send);
}

function sendCall(item: Json, index: number, send: Send): void {
  const key = ['arguments', 'input'].find((each) => each in item);
  const place = { item_id: item.id, output_index: index };
  const opened = { ...item, status: 'in_progress', ...(key && { [key]: '' }) };
  send('response.output_item.added', { output_index: index, item: opened });
  if (key) {
    send(`response.${item.type}_${key}.delta`, { ...place, delta: item[key] });
    send(`response.${item.type}_${key}.done`, { ...place, name: item.name, [key]: item[key] });
  }
  send('response.output_item.done', { output_index: index, item });
}

/**
 * Reuses the replaced item's id if possible, since OpenAI requires a reasoning item to keep the item that followed it.
 */
function callItem(call: OwnCall, reply: ReplySoFar): Json {
  const { name, arguments: input, type: tool } = call;
  const namespace = call.namespace === 'functions' ? undefined : call.namespace;
  let own: Json = { id: newId('fc_'), type: 'function_call', name, namespace, arguments: input };
  if (tool === 'custom') own = { id: newId('ctc_'), type: 'custom_tool_call', name, namespace, input };
  if (tool.endsWith('shell'))
    own = { id: newId(tool === 'shell' ? 'sh_' : 'lsh_'), type: `${tool}_call`, action: parseJson(input) };
  const replaced = replacedIn(reply);
  return {
    ...own,
    ...(replaced?.type === own.type && only(replaced, 'id')),
    call_id: callId(call),
    status: 'completed',
  };
}

function close(item: SentItem, index: number, send: Send): void {
  const part = item.content.at(-1);
  const place = { item_id: item.fields.id, output_index: index, content_index: item.content.length - 1 };
  if (item.textOpen && part?.type === 'output_text') {
    send('response.output_text.done', { ...place, text: part.text, logprobs: [] });
  }
  if (item.partOpen) send('response.content_part.done', { ...place, part });
  send('response.output_item.done', { output_index: index, item: { ...itemJson(item), status: 'completed' } });
}

function textPart(text: string): Json {
  return { type: 'output_text', text, annotations: [] };
}

function messageItem(text: string): Json {
  return { id: newId('msg_'), type: 'message', role: 'assistant', status: 'completed', content: [textPart(text)] };
}

function responseJson({ id, model, usage }: ReplySoFar, status: string, output: readonly Json[]): Json {
  const counts = {
    input_tokens: usage.input,
    input_tokens_details: { cached_tokens: usage.cachedInput },
    output_tokens: usage.output,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: usage.input + usage.output,
  };
  return {
    id: id ?? newId('resp_'),
    object: 'response',
    created_at: unixTime(),
    status,
    model,
    output,
    error: null,
    incomplete_details: null,
    usage: status === 'completed' ? counts : null,
  };
}
