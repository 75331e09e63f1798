import { asCount, asList, asObject, type Json } from '../../base/json.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { Usage } from '../../policy/facts.ts';
import { DONE_EVENT, dataEvent, newId, paragraph, unixTime } from '../local-reply.ts';
import { DONE } from '../reply/framer.ts';
import type { Asked, ReplySoFar, Writer } from '../types.ts';
import { MAX_CHOICES } from './decoder.ts';

/** Users of the Python proxy tell a block by this id. */
const UNITARES_BLOCK_ID = 'unitares-governance-block';

interface Choice {
  hasRole: boolean;
  hasText: boolean;
  finished: boolean;
}

export class ChatWriter implements Writer {
  ended = false;
  readonly #streamsUsage: boolean;
  readonly #choices: (Choice | undefined)[] = [];

  constructor(asked: Asked) {
    this.#streamsUsage = asked.streamsUsage;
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
    }
  }

  keepAlive(reply: ReplySoFar): string {
    return dataEvent({ ...chunkHead(reply), choices: [{ index: 0, delta: {}, finish_reason: null }] });
  }

  /** It ends with `stop`: after `content_filter`, several clients drop the text. */
  ending(refusal: Refusal, reply: ReplySoFar): string {
    const head = chunkHead(reply);
    let events = '';
    for (let index = 0; index < Math.max(1, this.#choices.length); index++) {
      const choice = this.#choices[index];
      if (index > 0 && choice?.finished) continue;
      const chunk = (delta: Json, finishReason: string | null): string =>
        dataEvent({ ...head, choices: [{ index, delta, finish_reason: finishReason }] });
      if (!choice?.hasRole) events += chunk({ role: 'assistant', content: '' }, null);
      events += chunk({ content: paragraph(refusal.text, choice?.hasText ?? false) }, null) + chunk({}, 'stop');
    }
    if (this.#streamsUsage) events += dataEvent({ ...head, choices: [], usage: completionUsage(reply.usage) });
    return events + DONE_EVENT;
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    const message = { role: 'assistant', content: refusal.text, refusal: null };
    return {
      id: refusal.code === 'unitares_block' ? UNITARES_BLOCK_ID : newId('chatcmpl-'),
      object: 'chat.completion',
      created: unixTime(),
      model: reply.model,
      choices: [{ index: 0, message, logprobs: null, finish_reason: 'content_filter' }],
      usage: completionUsage(reply.usage),
    };
  }
}

function chunkHead({ id, model }: ReplySoFar): Json {
  return { id: id ?? newId('chatcmpl-'), object: 'chat.completion.chunk', created: unixTime(), model };
}

export function completionUsage({ input, output }: Usage): Json {
  return { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
}
