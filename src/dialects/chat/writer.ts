import { asCount, asList, asObject, type Json } from '../../base/json.ts';
import type { OwnCall, Refusal } from '../../policy/decision.ts';
import type { Usage } from '../../policy/facts.ts';
import { callId, DONE_EVENT, dataEvent, newId, only, unixTime, wording } from '../local-reply.ts';
import { DONE } from '../reply/framer.ts';
import type { Asked, ReplySoFar, Writer } from '../types.ts';
import { MAX_CHOICES } from './decoder.ts';

/** Users of the Python proxy recognise a block by this id. */
const UNITARES_BLOCK_ID = 'unitares-governance-block';
/** Google documents this signature for a call that Gemini did not make. */
const FOREIGN_CALL = { extra_content: { google: { thought_signature: 'skip_thought_signature_validator' } } };
/** DeepSeek and Kimi want reasoning with each reply of a turn that uses tools, and Kimi rejects an empty one. */
const OWN_REASONING = { reasoning_content: 'The proxy wrote this reply.' };

interface Choice {
  hasRole: boolean;
  hasText: boolean;
  finished: boolean;
}

export class ChatWriter implements Writer {
  ended = false;
  readonly #asked: Asked;
  readonly #choices: (Choice | undefined)[] = [];
  #hasReasoning = false;

  constructor(asked: Asked) {
    this.#asked = asked;
  }

  sent(event: Json): void {
    this.ended ||= event === DONE;
    for (const { index: given, delta, finish_reason: finishReason } of asList(event.choices).map(asObject)) {
      const index = asCount(given) ?? 0;
      if (index >= MAX_CHOICES) continue;
      const choice = this.#choices[index] ?? { hasRole: false, hasText: false, finished: false };
      this.#choices[index] = choice;
      choice.hasRole ||= Boolean(asObject(delta).role);
      choice.hasText ||= Boolean(asObject(delta).content);
      choice.finished ||= Boolean(finishReason);
      this.#hasReasoning ||= Boolean(asObject(delta).reasoning_content);
    }
  }

  keepAlive(reply: ReplySoFar): string {
    return dataEvent({ ...chunkHead(reply), choices: [{ index: 0, delta: {}, finish_reason: null }] });
  }

  failure(error: string): string {
    return `data: ${error}\n\n`;
  }

  /** The finish reason is `stop`, because several clients drop the text after `content_filter`. */
  ending(refusal: Refusal, reply: ReplySoFar): string {
    const head = chunkHead(reply);
    const call = refusal.standIn?.call;
    const reasoning = this.#reasoning(refusal, reply);
    let events = '';
    for (let index = 0; index < Math.max(1, this.#choices.length); index++) {
      const choice = this.#choices[index];
      if (index > 0 && choice?.finished) continue;
      const chunk = (delta: Json, finishReason: string | null): string =>
        dataEvent({ ...head, choices: [{ index, delta, finish_reason: finishReason }] });
      if (!choice?.hasRole) events += chunk({ role: 'assistant', content: '' }, null);
      if (Object.values(reasoning).some(Boolean)) events += chunk(reasoning, null);
      const content = wording(refusal, choice?.hasText);
      if (content) events += chunk({ content }, null);
      if (call) events += chunk(this.#calling(call, reply, 0), null);
      events += chunk({}, finishReasonOf(call));
    }
    if (this.#asked.streamsUsage) events += dataEvent({ ...head, choices: [], usage: completionUsage(reply.usage) });
    return events + DONE_EVENT;
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    const { standIn } = refusal;
    const message = {
      role: 'assistant',
      content: wording(refusal) || null,
      refusal: null,
      ...this.#reasoning(refusal, reply),
      ...(standIn?.call && this.#calling(standIn.call, reply)),
    };
    const finishReason = standIn ? finishReasonOf(standIn.call) : 'content_filter';
    return {
      id: refusal.code === 'unitares_block' ? UNITARES_BLOCK_ID : newId('chatcmpl-'),
      object: 'chat.completion',
      created: unixTime(),
      model: reply.model,
      choices: [{ index: 0, message, logprobs: null, finish_reason: finishReason }],
      usage: completionUsage(reply.usage),
    };
  }

  /** Other providers reject unknown fields, so our own reasoning is added only if the history has that field too. */
  #reasoning({ standIn }: Refusal, reply: ReplySoFar): Json {
    const own = standIn ? only(firstMessageOf(reply), 'reasoning', 'reasoning_content', 'reasoning_details') : {};
    if (this.#hasReasoning || own.reasoning_content) return own;
    return this.#historyHas('"reasoning_content"', (message) => typeof message.reasoning_content === 'string')
      ? { ...own, ...OWN_REASONING }
      : own;
  }

  #calling(call: OwnCall, reply: ReplySoFar, index?: number): Json {
    const { name, arguments: input, type } = call;
    if (type === 'legacy') return { function_call: { name, arguments: input } };
    const callee =
      type === 'custom'
        ? { type, custom: { name, input } }
        : { type: 'function', function: { name, arguments: input } };
    const isSigned = this.#historyHas('"thought_signature"', (message) => 'extra_content' in signatureIn(message));
    const signature = { ...(isSigned && FOREIGN_CALL), ...signatureIn(firstMessageOf(reply)) };
    return { tool_calls: [{ index, id: callId(call), ...callee, ...signature }] };
  }

  #historyHas(key: string, matches: (message: Json) => boolean): boolean {
    return this.#asked.messages().holding(key).some(matches);
  }
}

function firstMessageOf({ firstCall }: ReplySoFar): Json {
  const { message, delta } = asObject(asList(firstCall?.choices)[0]);
  return asObject(message ?? delta);
}

/** Gemini signs the first call of a message, and wants the signature back. */
function signatureIn(message: Json): Json {
  return only(asList(message.tool_calls)[0], 'extra_content');
}

function finishReasonOf(call: OwnCall | undefined): string {
  if (!call) return 'stop';
  return call.type === 'legacy' ? 'function_call' : 'tool_calls';
}

function chunkHead({ id, model }: ReplySoFar): Json {
  return { id: id ?? newId('chatcmpl-'), object: 'chat.completion.chunk', created: unixTime(), model };
}

export function completionUsage({ input, output }: Usage): Json {
  return { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
}
