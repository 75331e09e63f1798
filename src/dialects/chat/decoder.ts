import {
  asCount,
  asList,
  asObject,
  asString,
  asText,
  contentText,
  isAbsent,
  isObject,
  type Json,
} from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { withOtherReadings } from '../reply/calls.ts';
import { DONE } from '../reply/framer.ts';
import type { Tally } from '../reply/tally.ts';
import { outputWithReasoning } from '../reply/usage.ts';
import type { Decoder } from '../types.ts';
import { Fragments } from './fragments.ts';
import { readChatCall } from './request.ts';

/** OpenAI's limit on `n`. */
export const MAX_CHOICES = 128;

/** Reads chunks and documents of chat completions, and of legacy completions, whose choices have `text`. */
export class ChatDecoder implements Decoder {
  readonly #tally: Tally;
  readonly #streamed = new Map<number, Fragments>();
  readonly #whole: ToolCall[] = [];
  readonly #unfinished = new Set<number>();

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  read(event: Json): void {
    this.#tally.identify(event.id, event.model);
    if (typeof event.service_tier === 'string') this.#tally.serviceTier = event.service_tier;
    if (event.timings) this.#readTimings(asObject(event.timings));
    const usage = event.usage ?? asObject(event.x_groq).usage;
    if (usage) this.#readUsage(asObject(usage));
    const choices = asList(event.choices);
    for (const [position, choice] of choices.entries()) this.#readChoice(asObject(choice), position);
    if (event === DONE || (choices.length > 0 && this.#unfinished.size === 0)) this.#tally.finish();
  }

  calls(): ToolCall[] {
    const choices = [...this.#streamed.values()];
    if (choices.length === 0) return [...this.#whole];
    const others = [...choices.flatMap((fragments) => fragments.otherReadings()), ...this.#whole];
    return withOtherReadings(
      choices.flatMap((fragments) => fragments.calls()),
      others,
    );
  }

  #readChoice(choice: Json, position: number): void {
    const index = asCount(choice.index) ?? position;
    const said = asObject(choice.delta ?? choice.message);
    const text = contentText(said.content ?? choice.text);
    if (index === 0) this.#tally.addText(text);
    // Other choices are only counted. They may equal the first, which must not look like repetition.
    else this.#tally.countUnread(text.length);
    this.#tally.countOutput(reasoningIn(said) || asString(said.refusal));
    this.#tally.hasMedia ||= Boolean(said.audio) || asList(said.images).length > 0;

    for (const entry of this.#callEntries(choice.delta)) this.#readFragment(index, entry);
    for (const entry of this.#callEntries(choice.message)) {
      const call = readChatCall(entry);
      if (!choice.delta) this.#tally.countOutput(call.arguments);
      if (this.#tally.admitCall(call)) this.#whole.push(call);
    }

    if (choice.finish_reason === 'error') this.#tally.fail();
    if (choice.finish_reason || (choice.message && !choice.delta)) this.#unfinished.delete(index);
    else if (index < MAX_CHOICES) this.#unfinished.add(index);
  }

  #callEntries(message: unknown): readonly unknown[] {
    const { tool_calls: calls, function_call: legacy } = asObject(message);
    if (calls && !Array.isArray(calls)) this.#tally.giveUp();
    return isObject(legacy) ? [...asList(calls), { index: 'legacy', function: legacy }] : asList(calls);
  }

  #readFragment(choice: number, entry: unknown): void {
    const piece = readChatCall(entry);
    this.#tally.countOutput(piece.arguments);
    if (!this.#tally.admitCall(piece)) return;
    const fragments = this.#streamed.get(choice) ?? new Fragments();
    this.#streamed.set(choice, fragments);
    const { index } = asObject(entry);
    fragments.add({ ...piece, index: isAbsent(index) ? undefined : asText(index).slice(0, 20) });
  }

  #readUsage(usage: Json): void {
    const details = asObject(usage.prompt_tokens_details);
    this.#tally.report('input', usage.prompt_tokens);
    this.#tally.report('cachedInput', details.cached_tokens ?? usage.prompt_cache_hit_tokens ?? usage.cached_tokens);
    this.#tally.report('cacheWrite', details.cache_write_tokens ?? usage.cache_creation_input_tokens);
    this.#tally.report('output', outputWithReasoning(usage, this.#tally.model));
    this.#tally.reportDetails('chat', usage);
  }

  /** llama.cpp sends timings whether or not usage was asked for. */
  #readTimings(timings: Json): void {
    this.#tally.report('input', (asCount(timings.prompt_n) ?? 0) + (asCount(timings.cache_n) ?? 0));
    this.#tally.report('cachedInput', timings.cache_n);
    this.#tally.report('output', timings.predicted_n);
  }
}

/** The reasoning text, under any server's name for it. Some servers send it twice, so only the first is taken. */
function reasoningIn({ reasoning_content, reasoning, reasoning_details, content }: Json): string {
  const inParts = (): string =>
    asList(content)
      .map((part) => contentText(asObject(part).thinking))
      .join('');
  return asString(reasoning_content || reasoning) || contentText(reasoning_details) || inParts();
}
