import { asCount, asList, asObject, type Json } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import { namedEvent, newId } from '../local-reply.ts';
import type { ReplySoFar, Writer } from '../types.ts';

const MAX_OPEN_BLOCKS = 128;
const END_OF_TURN = { stop_reason: 'end_turn', stop_sequence: null };

export class MessagesWriter implements Writer {
  ended = false;
  #started = false;
  #blockCount = 0;
  /** llama.cpp opens a block before it closes the last. */
  readonly #open = new Set<number>();

  sent(event: Json): void {
    const index = asCount(event.index) ?? 0;
    if (event.type === 'message_start') {
      this.#started = true;
      this.#blockCount = asList(asObject(event.message).content).length;
    } else if (event.type === 'content_block_start') {
      this.#blockCount++;
      if (this.#open.size < MAX_OPEN_BLOCKS) this.#open.add(index);
    } else if (event.type === 'content_block_stop') {
      this.#open.delete(index);
    } else if (event.type === 'message_stop') {
      this.ended = true;
    }
  }

  keepAlive(): string {
    return namedEvent('ping');
  }

  ending(refusal: Refusal, reply: ReplySoFar): string {
    const index = this.#blockCount;
    return [
      this.#started ? '' : namedEvent('message_start', { message: emptyMessage(reply) }),
      ...[...this.#open].map((open) => namedEvent('content_block_stop', { index: open })),
      namedEvent('content_block_start', { index, content_block: { type: 'text', text: '' } }),
      namedEvent('content_block_delta', { index, delta: { type: 'text_delta', text: refusal.text } }),
      namedEvent('content_block_stop', { index }),
      namedEvent('message_delta', { delta: END_OF_TURN, usage: { output_tokens: reply.usage.output } }),
      namedEvent('message_stop'),
    ].join('');
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    return { ...emptyMessage(reply), content: [{ type: 'text', text: refusal.text }], ...END_OF_TURN };
  }
}

function emptyMessage({ id, model, usage }: ReplySoFar): Json {
  return {
    id: id ?? newId('msg_'),
    type: 'message',
    role: 'assistant',
    model,
    content: [],
    stop_reason: null,
    stop_sequence: null,
    usage: { input_tokens: usage.input, output_tokens: usage.output },
  };
}
