import { type JsonVisitor, MAX_DEPTH, MAX_VALUES, OPEN_ARRAY, OPEN_OBJECT, QUOTE, scanJson } from '../json/scan.ts';
import { foldKey } from '../json/values.ts';

const MAX_MEMBERS = 1000;
/** Of a longer list, at least this many of the newest items can be read. All are counted. */
export const ITEMS_KEPT = 50_000;
/** A member or item made of more values is never parsed: millions of `{}` would take seconds and gigabytes. */
export const MAX_VALUES_PARSED = 100_000;

/** The keys that we read in a message, an input item or a tool. */
const ITEM_KEYS = [
  'role',
  'content',
  'type',
  'name',
  'function',
  'function_call',
  'tool_calls',
  'tool_call_id',
  'call_id',
  'arguments',
  'input',
  'output',
];
const ITEM_KEY_BITS = new Map(ITEM_KEYS.map((key, position) => [key, 1 << position]));

const MEDIA_KEYS = new Set(['url', 'image_url', 'images', 'data', 'file_data', 'multimodal_data', 'result']);
/** In bytes, with every letter escaped. A longer key is not decoded, since each item of a list would do so again. */
const LONGEST_KNOWN_KEY = 100;
const MEDIA_MIN_BYTES = 256;
const BASE64_START = /^"(?:data:[^,]*;base64,)?[\w+/\\-]{64}/;

export interface Member {
  /** As it was spelled, with escapes decoded. */
  readonly key: string;
  readonly start: number;
  readonly end: number;
  readonly parsable: boolean;
  /** Zero unless the value is a list. */
  readonly itemCount: number;
  /** The start and end of each parsable object in a list, in pairs. */
  readonly itemSpans: readonly number[];
  /** A protocol key that an item of the list repeats, or spells in another case. */
  readonly unclearItemKey: string | undefined;
}

/** Where the members of a JSON object lie, found in one pass. Of a broken text, it has those before the break. */
export class Outline implements JsonVisitor {
  /** By folded key, in the order given. */
  readonly members = new Map<string, Member[]>();
  /** Why the text is not a readable JSON object. */
  readonly fault: string | undefined;
  /** Base64 images, audio and files, whose length says nothing of their tokens. */
  mediaCount = 0;
  mediaBytes = 0;

  readonly #bytes: Buffer;
  #memberCount = 0;
  #valuesInMember = 0;
  #valuesInItem = 0;
  #itemCount = 0;
  #itemSpans: number[] = [];
  #itemKeysSeen = 0;
  #unclearItemKey: string | undefined;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    // llama.cpp and Python servers skip a byte order mark, and Go refuses it. Nobody reads it as something else.
    let start = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0;
    const from = start;
    while (start < bytes.length && (bytes[start] as number) <= 0x20) start++;
    this.fault = bytes[start] === OPEN_OBJECT ? this.#scan(from) : 'the body is not a JSON object';
  }

  #scan(from: number): string | undefined {
    const result = scanJson(this.#bytes, from, this);
    if (result === 'invalid') return 'the body is not valid JSON';
    if (result === 'too deep') return `the body is nested more than ${MAX_DEPTH} levels deep`;
    if (result === 'too many') return `the body is made of more than ${MAX_VALUES} values`;
    return this.#memberCount > MAX_MEMBERS ? `the body has more than ${MAX_MEMBERS} top-level keys` : undefined;
  }

  value(depth: number, start: number, end: number, keyStart: number, keyEnd: number): void {
    if (depth === 0) return;
    this.#valuesInMember++;
    if (depth > 2) this.#valuesInItem++;
    if (end - start >= MEDIA_MIN_BYTES && this.#bytes[start] === QUOTE) this.#longString(start, end, keyStart, keyEnd);
    if (depth === 3) this.#itemKey(keyStart, keyEnd);
    else if (depth === 2) this.#item(start, end);
    else if (depth === 1) this.#member(start, end, keyStart, keyEnd);
  }

  #longString(start: number, end: number, keyStart: number, keyEnd: number): void {
    if (keyEnd - keyStart > LONGEST_KNOWN_KEY || !MEDIA_KEYS.has(this.#key(keyStart, keyEnd))) return;
    if (!BASE64_START.test(this.#bytes.toString('latin1', start, start + MEDIA_MIN_BYTES))) return;
    this.mediaCount++;
    this.mediaBytes += end - start;
  }

  #itemKey(keyStart: number, keyEnd: number): void {
    if (keyEnd - keyStart > LONGEST_KNOWN_KEY) return;
    const key = this.#key(keyStart, keyEnd);
    const folded = ITEM_KEY_BITS.has(key) ? key : foldKey(key);
    const bit = ITEM_KEY_BITS.get(folded);
    if (bit === undefined) return;
    if (key !== folded || (this.#itemKeysSeen & bit) !== 0) this.#unclearItemKey = folded;
    this.#itemKeysSeen |= bit;
  }

  #item(start: number, end: number): void {
    const parsable = this.#valuesInItem <= MAX_VALUES_PARSED;
    this.#itemCount++;
    this.#itemKeysSeen = 0;
    this.#valuesInItem = 0;
    if (this.#bytes[start] !== OPEN_OBJECT || !parsable) return;
    if (this.#itemSpans.length === 4 * ITEMS_KEPT) this.#itemSpans.splice(0, 2 * ITEMS_KEPT);
    this.#itemSpans.push(start, end);
  }

  #member(start: number, end: number, keyStart: number, keyEnd: number): void {
    if (++this.#memberCount <= MAX_MEMBERS) {
      const key = this.#key(keyStart, keyEnd);
      const isList = this.#bytes[start] === OPEN_ARRAY;
      const member: Member = {
        key,
        start,
        end,
        parsable: this.#valuesInMember <= MAX_VALUES_PARSED,
        itemCount: isList ? this.#itemCount : 0,
        itemSpans: isList ? this.#itemSpans : [],
        unclearItemKey: isList ? this.#unclearItemKey : undefined,
      };
      const folded = foldKey(key);
      const twins = this.members.get(folded);
      if (twins) twins.push(member);
      else this.members.set(folded, [member]);
    }
    this.#valuesInMember = 0;
    this.#itemCount = 0;
    this.#itemSpans = [];
    this.#unclearItemKey = undefined;
  }

  #key(start: number, end: number): string {
    const usual = plainItemKey(this.#bytes, start + 1, end - 1);
    if (usual !== undefined) return usual;
    const key = this.#bytes.toString('utf8', start + 1, end - 1);
    return key.includes('\\') ? JSON.parse(`"${key}"`) : key;
  }
}

/** Every message repeats the same few keys, and comparing bytes is far cheaper than decoding them. */
function plainItemKey(bytes: Buffer, start: number, end: number): string | undefined {
  for (const key of ITEM_KEYS) {
    if (key.length !== end - start) continue;
    let matched = 0;
    while (matched < key.length && bytes[start + matched] === key.charCodeAt(matched)) matched++;
    if (matched === key.length) return key;
  }
  return undefined;
}
