import { asFields, foldKey, isAbsent, type Json } from '../../base/json.ts';
import type { RequestFacts } from '../../policy/facts.ts';
import { OPEN_OBJECT, QUOTE } from '../json/scan.ts';
import type { Edit } from './edits.ts';
import { type Member, Outline } from './outline.ts';

/** A list in the body whose items are parsed one at a time. */
export interface List {
  readonly count: number;
  /** The objects in the list from its end: 0 is the last. */
  fromEnd(age: number): Json | undefined;
  fromStart(index: number): Json | undefined;
  /** The objects whose JSON contains the text. The others are not parsed. */
  holding(text: string): Json[];
}

/**
 * A request's JSON object, read as Go reads it: keys are case-blind and the last one wins. Other servers differ on
 * both, so asking for a key that they would read differently sets `flaw`. Keys that nobody asks for are left alone.
 */
export class Body {
  flaw: RequestFacts['flaw'];
  readonly bytes: Buffer;
  readonly outline: Outline;
  readonly #root: Body;

  /** With `root`, the bytes are those of an object inside that body. */
  constructor(bytes: Buffer, root?: Body) {
    this.bytes = bytes;
    this.outline = new Outline(bytes);
    this.#root = root ?? this;
    const reason = this.outline.fault;
    if (reason) this.#root.flaw ??= { kind: 'malformed', reason };
  }

  has(key: string): boolean {
    return this.#member(key) !== undefined;
  }

  /** True if the value is a string with something in it. The string is not decoded. */
  hasText(key: string): boolean {
    const member = this.#member(key);
    return member !== undefined && this.bytes[member.start] === QUOTE && member.end - member.start > '""'.length;
  }

  /** A list or an object that is too large to parse is given as an empty list. */
  value(key: string): unknown {
    const member = this.#member(key);
    return member && (member.parsable ? this.#parse(member.start, member.end) : []);
  }

  /** Like `value`, but a large list is parsed an item at a time. Undefined if any of it would be left out. */
  whole(key: string): unknown {
    const member = this.#member(key);
    if (!member || member.parsable) return this.value(key);
    const { count, fromStart } = this.list(key);
    const isKept = count > 0 && member.itemSpans.length === 2 * count;
    return isKept ? Array.from({ length: count }, (_, index) => fromStart(index)) : undefined;
  }

  /** Tests the value's JSON text, byte by byte. */
  matches(key: string, pattern: RegExp): boolean {
    const member = this.#member(key);
    return member !== undefined && pattern.test(this.bytes.toString('latin1', member.start, member.end));
  }

  string(key: string): string | undefined {
    const value = this.value(key);
    if (typeof value === 'string') return value;
    if (!isAbsent(value)) this.ambiguous(`"${key}" is not a string`);
    return undefined;
  }

  /** vLLM takes `"true"` and `1` for true, where llama.cpp falls back on its default. */
  boolean(key: string): boolean | undefined {
    const value = this.value(key);
    if (typeof value === 'boolean') return value;
    if (!isAbsent(value)) this.ambiguous(`"${key}" is neither true nor false`);
    return undefined;
  }

  object(key: string): Body | undefined {
    const member = this.#member(key);
    if (!member || this.bytes[member.start] !== OPEN_OBJECT) return undefined;
    return new Body(this.bytes.subarray(member.start, member.end), this.#root);
  }

  list(key: string): List {
    const member = this.#member(key);
    if (member?.unclearItemKey) {
      this.ambiguous(`an item of "${key}" gives "${member.unclearItemKey}" twice or in another letter case`);
    }
    const spans = member?.itemSpans ?? [];
    const parsed: Json[] = [];
    const fromStart = (index: number): Json | undefined => {
      if (index < 0 || 2 * index >= spans.length) return undefined;
      parsed[index] ??= asFields(this.#parse(spans[2 * index] as number, spans[2 * index + 1] as number));
      return parsed[index];
    };
    const holding = (text: string): Json[] => {
      const found: Json[] = [];
      for (let index = 0, at = -1; 2 * index < spans.length; index++) {
        const start = spans[2 * index] as number;
        if (at < start) at = this.bytes.indexOf(text, start);
        if (at < 0) break;
        if (at < (spans[2 * index + 1] as number)) found.push(fromStart(index) ?? {});
      }
      return found;
    };
    const fromEnd = (age: number): Json | undefined => fromStart(spans.length / 2 - 1 - age);
    return { count: member?.itemCount ?? 0, fromStart, fromEnd, holding };
  }

  /** The edits to the whole request that set a member under every spelling that it has, or add it at the front. */
  editsToSet(key: string, json: string): Edit[] {
    const offset = this.bytes.byteOffset - this.#root.bytes.byteOffset;
    const twins = this.outline.members.get(key) ?? [];
    const edits = twins.map(({ start, end }) => ({ start: offset + start, end: offset + end, text: json }));
    if (this.outline.fault || twins.some((twin) => twin.key === key)) return edits;
    const front = offset + this.bytes.indexOf(OPEN_OBJECT) + 1;
    const separator = this.outline.members.size > 0 ? ',' : '';
    return [{ start: front, end: front, text: `"${key}":${json}${separator}` }, ...edits];
  }

  ambiguous(reason: string): void {
    this.#root.flaw ??= { kind: 'ambiguous', reason };
  }

  #member(key: string): Member | undefined {
    const twins = this.outline.members.get(foldKey(key));
    if (!twins) return undefined;
    const last = twins.at(-1);
    if (twins.length > 1) this.ambiguous(`"${key}" is given more than once`);
    else if (last?.key !== key) this.ambiguous(`"${key}" is spelled in another letter case`);
    return last;
  }

  // Invalid UTF-8 becomes U+FFFD, as in Go. The servers that do otherwise refuse the request.
  #parse(start: number, end: number): unknown {
    return JSON.parse(this.bytes.toString('utf8', start, end));
  }
}
