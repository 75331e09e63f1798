import { asCount, asObject, asString, isObject, type Json } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { toolCall } from '../reply/calls.ts';
import type { Tally } from '../reply/tally.ts';
import type { Decoder } from '../types.ts';
import { fieldName, fieldsOf, repeated } from './fields.ts';
import { addPiece } from './pieces.ts';

/** Google allows eight. */
const MAX_CANDIDATES = 128;

interface Call {
  readonly id: unknown;
  readonly name: unknown;
  readonly args: unknown;
}

/** The response in an event, which Code Assist puts in an envelope. */
export function responseOf(event: Json): Json {
  return fieldsOf(isObject(event.response) ? event.response : event);
}

export function candidatesOf(response: Json): { index: number; parts: readonly unknown[]; isFinished: boolean }[] {
  return repeated(response.candidates)
    .map(fieldsOf)
    .map(({ index, content, finishreason }, position) => ({
      index: Math.min(asCount(index) ?? position, MAX_CANDIDATES),
      parts: repeated(fieldsOf(content).parts),
      isFinished: Boolean(finishreason),
    }));
}

export class GeminiDecoder implements Decoder {
  readonly #tally: Tally;
  readonly #calls: Call[] = [];
  /** By candidate, the call whose arguments are still arriving. */
  readonly #continuing = new Map<number, Call>();
  readonly #unfinished = new Set<number>();

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  read(event: Json): void {
    const response = responseOf(event);
    this.#tally.identify(response.responseid, response.modelversion);
    for (const { index, parts, isFinished } of candidatesOf(response)) {
      // Every key is read, so that a call cannot hide behind a second one in the other spelling.
      for (const part of parts) {
        for (const [key, value] of Object.entries(asObject(part))) this.#readField(index, part, fieldName(key), value);
      }
      if (isFinished) this.#unfinished.delete(index);
      else this.#unfinished.add(index);
      if (this.#unfinished.size === 0) this.#tally.finish();
    }
    if (fieldsOf(response.promptfeedback).blockreason) this.#tally.finish();
    if (response.usagemetadata) this.#readUsage(asObject(response.usagemetadata));
    const searches = repeated(fieldsOf(fieldsOf(repeated(response.candidates)[0]).groundingmetadata).websearchqueries);
    if (searches.length > 0) this.#tally.serverTools.web_searches = searches.length;
  }

  calls(): ToolCall[] {
    return this.#calls.map(({ id, name, args }) => toolCall(id, name, args));
  }

  #readField(candidate: number, part: unknown, field: string, value: unknown): void {
    this.#tally.hasMedia ||= field === 'inlinedata' || field === 'filedata';
    if (field === 'functioncall' && value) this.#readCall(candidate, fieldsOf(value));
    else if (field !== 'text') return;
    else if (candidate === 0 && !asObject(part).thought) this.#tally.addText(asString(value));
    else this.#tally.countOutput(asString(value));
  }

  #readCall(candidate: number, { id, name, args, partialargs, willcontinue }: Json): void {
    const piece = toolCall(id, name, args ?? partialargs);
    this.#tally.countOutput(piece.arguments);
    if (!this.#tally.admitCall(piece)) return;
    const continued = name || args ? undefined : this.#continuing.get(candidate);
    const call = continued ?? { id, name: name ?? this.#continuing.get(candidate)?.name, args: args ?? {} };
    if (!continued && (call.name || piece.arguments)) this.#calls.push(call);
    if (!repeated(partialargs).every((each) => addPiece(call.args, fieldsOf(each)))) this.#tally.giveUp();
    if (willcontinue) this.#continuing.set(candidate, call);
    else this.#continuing.delete(candidate);
  }

  /** Thoughts and the prompts of built-in tools are counted separately, and both are billed. Google omits zeros. */
  #readUsage(metadata: Json): void {
    const usage = fieldsOf(metadata);
    this.#tally.reportDetails('gemini', metadata);
    this.#tally.serviceTier = /flex|priority/.exec(asString(usage.servicetier ?? usage.traffictype).toLowerCase())?.[0];
    const sum = (...keys: string[]): number => keys.reduce((total, key) => total + (asCount(usage[key]) ?? 0), 0);
    this.#tally.report('input', sum('prompttokencount', 'tooluseprompttokencount'));
    this.#tally.report('cachedInput', sum('cachedcontenttokencount'));
    this.#tally.report('output', sum('candidatestokencount', 'thoughtstokencount'));
  }
}
