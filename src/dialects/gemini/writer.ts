import { asObject, asString, type Json, parseJson } from '../../base/json.ts';
import type { OwnCall, Refusal } from '../../policy/decision.ts';
import { beforeFirstCall, dataEvent, wording } from '../local-reply.ts';
import { DONE } from '../reply/framer.ts';
import type { Asked, ReplySoFar, Writer } from '../types.ts';
import { candidatesOf, responseOf } from './decoder.ts';
import { fieldsOf } from './fields.ts';

/**
 * Gemini 3 rejects a history with an unsigned call, and Google documents this signature for calls made elsewhere.
 * Google spells it with `_`. These are the same bytes in standard base64, the only form that its Go SDK reads.
 */
const FOREIGN_SIGNATURE = 'skip/thought/signature/validator';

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

  /** Sends an empty response, because older versions of Google's SDK stall on an SSE comment. */
  keepAlive(): string {
    return this.#isArray ? '\n' : dataEvent(this.#enveloped({ candidates: [saying(0)] }));
  }

  /** Sends the bare error, as Google does. Its SDK would take an error inside an event for an empty response. */
  failure(error: string): string {
    return this.#isArray ? this.#lastInArray(error) : error;
  }

  ending(refusal: Refusal, reply: ReplySoFar): string {
    const last = this.document(refusal, reply);
    return this.#isArray ? this.#lastInArray(JSON.stringify(last)) : dataEvent(last);
  }

  /** The finish reason is `STOP`, because with any other, clients hide the text or retry. */
  document(refusal: Refusal, { id, model, usage, firstCall = {} }: ReplySoFar): Json {
    const call = refusal.standIn?.call;
    const original = call ? (candidatesOf(responseOf(firstCall))[0]?.parts ?? []) : [];
    const { kept, rest: text } = beforeFirstCall(original, wording(refusal, this.#hasText), textOf);
    const parts = [...kept, ...(text || !call ? [{ text }] : []), ...(call ? [calling(call, original)] : [])];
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

  #lastInArray(json: string): string {
    return `${this.#hasEvents ? ',' : '['}${json}]`;
  }

  #enveloped(response: Json): Json {
    return this.#isEnveloped ? { response } : response;
  }
}

function saying(index: number, parts: readonly Json[] = [{ text: '' }]): Json {
  return { content: { role: 'model', parts }, index };
}

function textOf(part: Json): string | undefined {
  const fields = fieldsOf(part);
  if ('functioncall' in fields) return undefined;
  return fields.thought ? '' : asString(fields.text);
}

function calling({ id, name, arguments: input }: OwnCall, original: readonly unknown[]): Json {
  const replaced = original.map(fieldsOf).find((part) => part.functioncall);
  const functionCall = { id: id || undefined, name, args: parseJson(input) };
  return { functionCall, thoughtSignature: replaced?.thoughtsignature ?? FOREIGN_SIGNATURE };
}
