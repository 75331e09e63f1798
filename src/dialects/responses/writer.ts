import { asCount, asString, type Json } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import { COMMENT_EVENT, namedEvent, newId, unixTime } from '../local-reply.ts';
import type { ReplySoFar, Writer } from '../types.ts';
import { LAST_EVENTS } from './decoder.ts';
import { callIn } from './items.ts';
import { itemJson, type SentItem, Snapshot } from './snapshot.ts';

export class ResponsesWriter implements Writer {
  ended = false;
  #created = false;
  #sequence = -1;
  readonly #snapshot = new Snapshot();

  sent(event: Json, size: number): void {
    this.#created ||= event.type === 'response.created';
    this.ended ||= LAST_EVENTS.has(asString(event.type));
    this.#sequence = asCount(event.sequence_number) ?? this.#sequence + 1;
    this.#snapshot.apply(event, size);
  }

  /** OpenAI's SDK replaces all it has gathered with this event's response, so the items so far must be in it. */
  keepAlive(reply: ReplySoFar): string {
    if (!this.#created) return COMMENT_EVENT;
    const response = responseJson(reply, 'in_progress', this.#snapshot.items.map(itemJson));
    return namedEvent('response.in_progress', { sequence_number: this.#sequence, response });
  }

  /** It ends as completed: Codex retries a response that failed or is incomplete. */
  ending(refusal: Refusal, soFar: ReplySoFar): string {
    const reply = { ...soFar, id: soFar.id ?? newId('resp_') };
    const { items } = this.#snapshot;
    let events = '';
    const send = (type: string, data: Json): void => {
      const event = { sequence_number: this.#sequence + 1, ...data };
      events += namedEvent(type, event);
      this.sent({ type, ...event }, 0);
    };

    if (!this.#created) send('response.created', { response: responseJson(reply, 'in_progress', []) });
    // To close a call is to have it run.
    for (const [index, item] of items.entries()) if (!item.done && !callIn(item.fields)) close(item, index, send);
    const output = items.filter((item) => item.done).map(itemJson);

    const message = messageItem(refusal.text);
    const opened = { ...message, status: 'in_progress', content: [] };
    const place = { item_id: message.id, output_index: items.length, content_index: 0 };
    send('response.output_item.added', { output_index: place.output_index, item: opened });
    send('response.content_part.added', { ...place, part: textPart('') });
    send('response.output_text.delta', { ...place, delta: refusal.text, logprobs: [] });
    const content = [textPart(refusal.text)];
    close(
      { fields: opened, content, summary: [], partOpen: true, textOpen: true, done: false },
      place.output_index,
      send,
    );
    send('response.completed', { response: responseJson(reply, 'completed', [...output, message]) });
    return events;
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    return responseJson(reply, 'completed', [messageItem(refusal.text)]);
  }
}

function close(item: SentItem, index: number, send: (type: string, data: Json) => void): void {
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
