import { asObject, type Json, parseJson } from '../../base/json.ts';
import type { OwnCall, Refusal } from '../../policy/decision.ts';
import { dataEvent, wording } from '../local-reply.ts';
import { DONE } from '../reply/framer.ts';
import type { Asked, ReplySoFar, Writer } from '../types.ts';
import { candidatesOf, responseOf } from './decoder.ts';

export class GeminiWriter implements Writer {
  ended = false;
  readonly #isArray: boolean;
  readonly #isEnveloped: boolean;
  readonly #unfinished = new Set<number>();
  #hasEvents = false;
  #hasText = false;

  constructor({ framing, isEnveloped }: Asked) {
    this.#isArray = framing === 'array';
    this.#isEnveloped = isEnveloped;
  }

  sent(event: Json): void {
    this.#hasEvents = true;
    this.ended ||= event === DONE;
    for (const { index, parts, isFinished } of candidatesOf(responseOf(event))) {
      this.#hasText ||= parts.map(asObject).some(({ text, thought }) => text && !thought);
      if (isFinished) this.#unfinished.delete(index);
      else this.#unfinished.add(index);
      this.ended = !this.#isArray && this.#unfinished.size === 0;
    }
  }

  /** Not a comment, on which older versions of Google's SDK stall. */
  keepAlive(): string {
    return this.#isArray ? '\n' : dataEvent(this.#enveloped({ candidates: [saying(0)] }));
  }

  ending(refusal: Refusal, reply: ReplySoFar): string {
    const last = this.document(refusal, reply);
    return this.#isArray ? `${this.#hasEvents ? ',' : '['}${JSON.stringify(last)}]` : dataEvent(last);
  }

  /** With any other reason than `STOP`, clients hide the text or ask again. */
  document(refusal: Refusal, { id, model, usage }: ReplySoFar): Json {
    const text = wording(refusal, this.#hasText);
    const call = refusal.standIn?.call;
    const parts = [...(text || !call ? [{ text }] : []), ...(call ? [calling(call)] : [])];
    const indexes = [...new Set([0, ...this.#unfinished])];
    return this.#enveloped({
      candidates: indexes.map((index) => ({ ...saying(index, index === 0 ? parts : undefined), finishReason: 'STOP' })),
      usageMetadata: {
        promptTokenCount: usage.input,
        candidatesTokenCount: usage.output,
        totalTokenCount: usage.input + usage.output,
      },
      modelVersion: model,
      responseId: id,
    });
  }

  #enveloped(response: Json): Json {
    return this.#isEnveloped ? { response } : response;
  }
}

function saying(index: number, parts: readonly Json[] = [{ text: '' }]): Json {
  return { content: { role: 'model', parts }, index };
}

/** Gemini 3 refuses a history whose call has no signature. This is the one that Google gives for a call from elsewhere. */
function calling({ id, name, arguments: input }: OwnCall): Json {
  const functionCall = { id: id || undefined, name, args: parseJson(input) };
  return { functionCall, thoughtSignature: 'skip_thought_signature_validator' };
}
