import { asCount, asList, asObject, asString, type Json, parseJson } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import { beforeFirstCall, callId, namedEvent, newId, only, wording } from '../local-reply.ts';
import type { Asked, Note, ReplySoFar, Writer } from '../types.ts';
import { ServerCalls } from './server-calls.ts';

const MAX_OPEN_BLOCKS = 128;

export class MessagesWriter implements Writer {
  ended = false;
  #started = false;
  #blockCount = 0;
  /** llama.cpp opens a block before it closes the last. */
  readonly #open = new Set<number>();
  readonly #serverCalls = new ServerCalls();
  /** Whether the newest block is thinking whose signature has not arrived. */
  #isUnsigned = false;
  readonly #asked: Asked;

  constructor(asked: Asked) {
    this.#asked = asked;
  }

  sent(event: Json): void {
    const index = asCount(event.index) ?? 0;
    if (event.type === 'message_start') {
      this.#started = true;
      const blocks = asList(asObject(event.message).content).map(asObject);
      this.#blockCount = blocks.length;
      for (const block of blocks) this.#serverCalls.add(block);
    } else if (event.type === 'content_block_start') {
      const block = asObject(event.content_block);
      this.#blockCount++;
      this.#serverCalls.add(block);
      this.#isUnsigned = block.type === 'thinking';
      if (this.#open.size < MAX_OPEN_BLOCKS) this.#open.add(index);
    } else if (event.type === 'content_block_delta') {
      this.#isUnsigned &&= !asObject(event.delta).signature;
    } else if (event.type === 'content_block_stop') {
      this.#isUnsigned = false;
      this.#open.delete(index);
    } else if (event.type === 'message_stop') {
      this.ended = true;
    }
  }

  keepAlive(): string {
    return namedEvent('ping');
  }

  fits(reply: ReplySoFar, note?: Note): boolean {
    if (note?.call && reply.firstCall) {
      // The turn stays open. But a stored thread, or code run by the server, needs a result for every replaced call.
      const { type: caller = 'direct' } = asObject(replacedIn(reply)?.caller);
      return note.replaces === 1 || (caller === 'direct' && !this.#asked.isStored);
    }
    const isCutInThinking = this.#isUnsigned && !reply.firstCall;
    if (isCutInThinking || this.#asked.isStored) return false;
    return !this.#serverCalls.areOpen(this.#asked.messages(), lateResults(reply));
  }

  failure(error: string): string {
    return `event: error\ndata: ${error}\n\n`;
  }

  ending(refusal: Refusal, reply: ReplySoFar): string {
    return [
      this.#started ? '' : namedEvent('message_start', { message: emptyMessage(reply) }),
      ...[...this.#open].map((open) => namedEvent('content_block_stop', { index: open })),
      ...blocksOf(wording(refusal), refusal, reply).map((block, position) =>
        streamed(block, this.#blockCount + position),
      ),
      namedEvent('message_delta', { delta: endOf(refusal, reply), usage: { output_tokens: reply.usage.output } }),
      namedEvent('message_stop'),
    ].join('');
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    const text = wording(refusal);
    const { kept, rest } = refusal.standIn
      ? beforeFirstCall(reply.firstCall?.content, text, textOf)
      : { kept: lateResults(reply), rest: text };
    return { ...emptyMessage(reply), content: [...kept, ...blocksOf(rest, refusal, reply)], ...endOf(refusal, reply) };
  }
}

function textOf(block: Json): string | undefined {
  return block.type === 'tool_use' ? undefined : asString(block.text);
}

/** The results that open a document, for calls that the server made in an earlier reply. */
function lateResults({ firstCall }: ReplySoFar): Json[] {
  return beforeFirstCall(firstCall?.content, '', (block) => (block.tool_use_id ? '' : undefined)).kept;
}

function replacedIn({ firstCall }: ReplySoFar): Json | undefined {
  const blocks = [firstCall?.content_block, ...asList(asObject(firstCall?.message ?? firstCall).content)];
  return blocks.map(asObject).find(({ type }) => type === 'tool_use');
}

/** The API refuses a history with a blank text block. */
function blocksOf(text: string, { standIn }: Refusal, reply: ReplySoFar): Json[] {
  const call = standIn?.call;
  const use = call && { type: 'tool_use', id: callId(call), name: call.name, input: parseJson(call.arguments) };
  const caller = only(replacedIn(reply), 'caller');
  return [...(text.trim() ? [{ type: 'text', text }] : []), ...(use ? [{ ...use, ...caller }] : [])];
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

function endOf({ standIn }: Refusal, { container }: ReplySoFar): Json {
  return { stop_reason: standIn?.call ? 'tool_use' : 'end_turn', stop_sequence: null, container };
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
