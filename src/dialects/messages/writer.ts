import { asCount, asList, asObject, asString, type Json, parseJson } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import { callId, namedEvent, newId, wording } from '../local-reply.ts';
import type { ReplySoFar, Writer } from '../types.ts';

const MAX_OPEN_BLOCKS = 128;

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
    return [
      this.#started ? '' : namedEvent('message_start', { message: emptyMessage(reply) }),
      ...[...this.#open].map((open) => namedEvent('content_block_stop', { index: open })),
      ...blocksOf(refusal).map((block, position) => streamed(block, this.#blockCount + position)),
      namedEvent('message_delta', { delta: endOf(refusal), usage: { output_tokens: reply.usage.output } }),
      namedEvent('message_stop'),
    ].join('');
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    const original = refusal.standIn ? asList(reply.firstCall?.content) : [];
    const thinking = original.filter((block) => asString(asObject(block).type).endsWith('thinking'));
    return { ...emptyMessage(reply), content: [...thinking, ...blocksOf(refusal)], ...endOf(refusal) };
  }
}

/** The API refuses a history with a blank text block. */
function blocksOf(refusal: Refusal): Json[] {
  const text = wording(refusal);
  const call = refusal.standIn?.call;
  const use = call && { type: 'tool_use', id: callId(call), name: call.name, input: parseJson(call.arguments) };
  return [...(text.trim() ? [{ type: 'text', text }] : []), ...(use ? [use] : [])];
}

function streamed(block: Json, index: number): string {
  const [empty, delta] =
    block.type === 'text'
      ? [{ text: '' }, { type: 'text_delta', text: block.text }]
      : [{ input: {} }, { type: 'input_json_delta', partial_json: JSON.stringify(block.input) }];
  return (
    namedEvent('content_block_start', { index, content_block: { ...block, ...empty } }) +
    namedEvent('content_block_delta', { index, delta }) +
    namedEvent('content_block_stop', { index })
  );
}

function endOf({ standIn }: Refusal): Json {
  return { stop_reason: standIn?.call ? 'tool_use' : 'end_turn', stop_sequence: null };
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
