import { asCount, asList, asObject, asString, isObject, type Json } from '../base/json.ts';
import type { Refusal } from '../policy/decision.ts';
import { ChatDecoder, MAX_CHOICES } from './chat/decoder.ts';
import { completionFacts } from './chat/request.ts';
import { completionUsage } from './chat/writer.ts';
import { DONE_EVENT, dataEvent, newId, openAiError, unixTime, wording } from './local-reply.ts';
import { DONE } from './reply/framer.ts';
import type { Tally } from './reply/tally.ts';
import type { Body } from './request/body.ts';
import { type History, promptHistory } from './request/history.ts';
import type { Asked, Dialect, ReplySoFar, Writer } from './types.ts';

/** OpenAI's legacy completions, and the plain `generate` routes of vLLM and similar servers. */
export const completions: Dialect = {
  name: 'completions',
  route: /\/completions$|^\/generate(?:_stream)?$|\/v1\/generate$/,
  framing: 'sse',
  readRequest: (body) => completionFacts(body, promptOf(body)),
  decoder: (tally) => new CompletionDecoder(tally),
  writer: (asked) => new CompletionWriter(asked, 'openai'),
  error: openAiError,
};

/** llama.cpp's own routes. It also answers `/completions` in this shape, so both dialects read both shapes. */
export const llamacpp: Dialect = {
  ...completions,
  name: 'llamacpp',
  route: /\/(?:completion|infill)$/,
  readRequest: (body) => ({ ...completionFacts(body, promptOf(body)), streamsUsage: true }),
  writer: (asked) => new CompletionWriter(asked, 'llamacpp'),
};

function promptOf(body: Body): History {
  return promptHistory(body, body.has('input_prefix') ? 'input_prefix' : 'prompt');
}

function isLlamacpp(event: Json): boolean {
  return typeof event.stop === 'boolean' && !event.choices;
}

function promptIndex(event: Json): number {
  return Math.min(asCount(event.index) ?? 0, MAX_CHOICES);
}

interface PromptCounts {
  readonly input: number;
  readonly output: number;
  readonly stopped: boolean;
}

class CompletionDecoder extends ChatDecoder {
  readonly #tally: Tally;
  /** The latest counts for each prompt. llama.cpp and SGLang count and stop each prompt of a batch separately. */
  readonly #latest = new Map<number, PromptCounts>();
  readonly #ids: unknown[] = [];

  constructor(tally: Tally) {
    super(tally);
    this.#tally = tally;
  }

  override read(event: Json): void {
    if (isObject(event.meta_info)) {
      this.#readSglang(event, event.meta_info);
      return;
    }
    if (!isLlamacpp(event)) {
      super.read(event);
      return;
    }
    const index = promptIndex(event);
    this.#tally.identify(undefined, event.model);
    if (index === 0) this.#tally.addText(asString(event.content));
    else this.#tally.countOutput(asString(event.content));

    const [input = 0, output = 0] = [event.tokens_evaluated, event.tokens_predicted].map(asCount);
    this.#count(index, { input, output, stopped: event.stop === true }, asObject(event.timings).cache_n);
  }

  /** Each event has all the text so far, so only its counts are read. A batch's document has no indexes. */
  #readSglang(event: Json, meta: Json): void {
    const [input = 0, output = 0] = [meta.prompt_tokens, meta.completion_tokens].map(asCount);
    const known = this.#ids.indexOf(meta.id);
    const index = known >= 0 || this.#ids.length > MAX_CHOICES ? known : this.#ids.push(meta.id) - 1;
    this.#count(
      asCount(event.index) === undefined ? index : promptIndex(event),
      { input, output, stopped: Boolean(meta.finish_reason) },
      meta.cached_tokens,
    );
  }

  #count(index: number, latest: PromptCounts, cached: unknown): void {
    const prompts = [...this.#latest.set(index, latest).values()];
    this.#tally.report(
      'input',
      prompts.reduce((sum, prompt) => sum + prompt.input, 0),
    );
    this.#tally.report(
      'output',
      prompts.reduce((sum, prompt) => sum + prompt.output, 0),
    );
    this.#tally.report('cachedInput', cached);
    if (prompts.every((prompt) => prompt.stopped)) this.#tally.finish();
  }
}

class CompletionWriter implements Writer {
  ended = false;
  readonly #streamsUsage: boolean;
  #shape: 'openai' | 'llamacpp';
  #hasText = false;
  readonly #openPrompts = new Set<number>();

  constructor(asked: Asked, shape: 'openai' | 'llamacpp') {
    this.#streamsUsage = asked.streamsUsage;
    this.#shape = shape;
  }

  sent(event: Json): void {
    if (isLlamacpp(event)) {
      this.#shape = 'llamacpp';
      if (event.stop) this.#openPrompts.delete(promptIndex(event));
      else this.#openPrompts.add(promptIndex(event));
      this.ended = this.#openPrompts.size === 0;
    }
    this.ended ||= event === DONE;
    this.#hasText ||= Boolean(event.content ?? asObject(asList(event.choices)[0]).text);
  }

  keepAlive(reply: ReplySoFar): string {
    return dataEvent(this.#piece(reply, '', false));
  }

  failure(error: string): string {
    return `data: ${error}\n\n`;
  }

  ending(refusal: Refusal, reply: ReplySoFar): string {
    const named = { ...reply, id: reply.id ?? newId('cmpl-') };
    const last = this.#piece(named, '', true);
    const events = dataEvent(this.#piece(named, wording(refusal, this.#hasText), false)) + dataEvent(last);
    if (this.#shape === 'llamacpp') return events;
    const usage = { ...last, choices: [], usage: completionUsage(reply.usage) };
    return events + (this.#streamsUsage ? dataEvent(usage) : '') + DONE_EVENT;
  }

  document(refusal: Refusal, reply: ReplySoFar): Json {
    return { ...this.#piece(reply, wording(refusal), true), usage: completionUsage(reply.usage) };
  }

  /** OpenAI's shape carries llama.cpp's two fields as well: a client of `/completions` may expect either. */
  #piece({ id, model, usage }: ReplySoFar, text: string, stop: boolean): Json {
    const common = { model, content: text, stop };
    if (this.#shape === 'llamacpp') {
      const counts = { tokens_evaluated: usage.input, tokens_predicted: usage.output };
      return { index: 0, ...common, tokens: [], ...counts, ...(stop && { stop_type: 'eos' }) };
    }
    const choices = [{ index: 0, text, logprobs: null, finish_reason: stop ? 'stop' : null }];
    return { id: id ?? newId('cmpl-'), object: 'text_completion', created: unixTime(), choices, ...common };
  }
}
