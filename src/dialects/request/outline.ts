import { foldKey } from '../../base/json.ts';
import { Lru } from '../../base/lru.ts';
import {
  type JsonVisitor,
  MAX_DEPTH,
  MAX_VALUES,
  OPEN_ARRAY,
  OPEN_OBJECT,
  placeOfValue,
  QUOTE,
  type ScanPlace,
  scanJson,
} from '../json/scan.ts';
import { BLOCK_BYTES, prefixDigests } from './prefixes.ts';

const MAX_MEMBERS = 1000;
/** The limit on unfamiliar keys in items. Each must be decoded, in case it is a known key in another spelling. */
const MAX_KEYS_DECODED = 150_000;
/** At least this many of a long list's newest items can be read. All of its items are counted. */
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
  'parts',
  'model',
];
const ITEM_KEY_BITS = new Map(ITEM_KEYS.map((key, position) => [key, 1 << position]));
const ITEM_KEYS_BY_LENGTH = Array.from({ length: 16 }, (_, length) => ITEM_KEYS.filter((key) => key.length === length));
const NO_KEYS: readonly string[] = [];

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

/** The totals for the members and items that have been read to their end. */
interface Findings {
  members: Member[];
  memberCount: number;
  keysDecoded: number;
  mediaCount: number;
  mediaBytes: number;
  /** The memory cost of keeping these findings: one per item, more per member, and one per byte of a member's key. */
  weight: number;
  // The state of the member that is being read.
  values: number;
  itemCount: number;
  itemSpans: number[];
  unclearItemKey: string | undefined;
}

/** A point at which a scan can resume, with the findings so far. It holds no conversation text. */
interface Bookmark {
  readonly place: ScanPlace;
  readonly findings: Readonly<Findings>;
}

/** With 16 bytes or so to each unit of weight, the bookmarks together stay under 50 MB. */
const HEAVIEST_BOOKMARK = 4096;
const MEMBER_WEIGHT = 20;
/** By the digest of all the bytes up to the block's end. */
const bookmarks = new Lru<Bookmark>(512);

/**
 * The positions of a JSON object's members, found in one pass. For broken JSON, it has the members before the error. An
 * agent resends its whole history every time, so the pass starts at the last bookmark that these bytes share with an
 * earlier request.
 */
export class Outline implements JsonVisitor {
  /** By folded key, in the order given. */
  readonly members = new Map<string, Member[]>();
  /** Why the text is not a readable JSON object. */
  readonly fault: string | undefined;
  /** Whether the scan stopped at one of our limits, in which case a server may find more in the text. */
  isFull = false;
  /** For each whole block, a digest of all the bytes up to its end. */
  digests: readonly string[] = [];

  readonly #bytes: Buffer;
  #found = nothingFound();
  /** The items of a list share its key. */
  #lastKey = { start: -1, key: '' };
  // The state of the item being read. It joins the findings only when the item ends, so that bookmarks leave it out.
  #values = 0;
  #keysSeen = 0;
  #unclearKey: string | undefined;
  #mediaCount = 0;
  #mediaBytes = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
    // llama.cpp and Python servers skip a byte order mark, and Go rejects it, so skipping it is safe.
    let start = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0;
    const from = start;
    while (start < bytes.length && (bytes[start] as number) <= 0x20) start++;
    this.fault = bytes[start] === OPEN_OBJECT ? this.#scan(from) : 'the body is not a JSON object';
    for (const member of this.#found.members) {
      const folded = foldKey(member.key);
      const twins = this.members.get(folded);
      if (twins) twins.push(member);
      else this.members.set(folded, [member]);
    }
  }

  /** Base64 images, audio and files, whose length says nothing of their tokens. */
  get media(): { readonly count: number; readonly bytes: number } {
    return { count: this.#found.mediaCount + this.#mediaCount, bytes: this.#found.mediaBytes + this.#mediaBytes };
  }

  #scan(from: number): string | undefined {
    this.digests = prefixDigests(this.#bytes);
    const digest = this.digests.findLast((each) => bookmarks.get(each));
    const bookmark = digest === undefined ? undefined : bookmarks.get(digest);
    if (bookmark) this.#found = copyOf(bookmark.findings);

    const result = scanJson(this.#bytes, bookmark?.place ?? from, this);
    if (result === 'invalid') return 'the body is not valid JSON';
    this.isFull ||= result !== 'valid';
    if (result === 'too deep') return `the body is nested more than ${MAX_DEPTH} levels deep`;
    if (this.#found.memberCount > MAX_MEMBERS) return `the body has more than ${MAX_MEMBERS} top-level keys`;
    if (this.#found.keysDecoded > MAX_KEYS_DECODED) return `the body has more than ${MAX_KEYS_DECODED} unusual keys`;
    return result === 'too many' ? `the body is made of more than ${MAX_VALUES} values` : undefined;
  }

  value(depth: number, start: number, end: number, keyStart: number, keyEnd: number): void {
    if (depth === 0) return;
    if (end - start >= MEDIA_MIN_BYTES && this.#bytes[start] === QUOTE) this.#longString(start, end, keyStart, keyEnd);
    if (depth > 2) this.#values++;
    if (depth === 3) this.#itemKey(keyStart, keyEnd);
    else if (depth === 2) this.#item(start, end);
    else if (depth === 1) this.#member(start, end, keyStart, keyEnd);
  }

  #longString(start: number, end: number, keyStart: number, keyEnd: number): void {
    if (keyEnd - keyStart > LONGEST_KNOWN_KEY || !isMedia(this.#key(keyStart, keyEnd), this.#bytes, start)) return;
    this.#mediaCount++;
    this.#mediaBytes += end - start;
  }

  #itemKey(keyStart: number, keyEnd: number): void {
    if (keyEnd - keyStart > LONGEST_KNOWN_KEY) return;
    const key = this.#key(keyStart, keyEnd);
    const folded = ITEM_KEY_BITS.has(key) ? key : foldKey(key);
    const bit = ITEM_KEY_BITS.get(folded);
    if (bit === undefined) return;
    if (key !== folded || (this.#keysSeen & bit) !== 0) this.#unclearKey = folded;
    this.#keysSeen |= bit;
  }

  #item(start: number, end: number): void {
    const found = this.#found;
    const block = Math.floor(start / BLOCK_BYTES);
    const digest = end >= (block + 1) * BLOCK_BYTES ? this.digests[block] : undefined;
    if (digest !== undefined && found.weight <= HEAVIEST_BOOKMARK && !bookmarks.get(digest)) {
      bookmarks.set(digest, { place: placeOfValue(2), findings: copyOf(found) });
    }

    if (this.#bytes[start] === OPEN_OBJECT && this.#values <= MAX_VALUES_PARSED) {
      if (found.itemSpans.length === 4 * ITEMS_KEPT) found.itemSpans.splice(0, 2 * ITEMS_KEPT);
      found.itemSpans.push(start, end);
    }
    found.itemCount++;
    found.weight++;
    found.unclearItemKey = this.#unclearKey ?? found.unclearItemKey;
    this.#addUp();
  }

  #member(start: number, end: number, keyStart: number, keyEnd: number): void {
    const found = this.#found;
    this.#addUp();
    this.isFull ||= ++found.memberCount > MAX_MEMBERS;
    if (found.memberCount <= MAX_MEMBERS) {
      const isList = this.#bytes[start] === OPEN_ARRAY;
      found.members.push({
        key: this.#key(keyStart, keyEnd),
        start,
        end,
        parsable: found.values <= MAX_VALUES_PARSED,
        itemCount: isList ? found.itemCount : 0,
        itemSpans: isList ? found.itemSpans : [],
        unclearItemKey: isList ? found.unclearItemKey : undefined,
      });
    }
    found.weight += MEMBER_WEIGHT + keyEnd - keyStart;
    found.values = 0;
    found.itemCount = 0;
    found.itemSpans = [];
    found.unclearItemKey = undefined;
  }

  /** Counts the value that has just ended, with all that was inside it. */
  #addUp(): void {
    const found = this.#found;
    found.values += this.#values + 1;
    found.mediaCount += this.#mediaCount;
    found.mediaBytes += this.#mediaBytes;
    this.#values = 0;
    this.#keysSeen = 0;
    this.#unclearKey = undefined;
    this.#mediaCount = 0;
    this.#mediaBytes = 0;
  }

  #key(start: number, end: number): string {
    const usual = plainItemKey(this.#bytes, start + 1, end - 1);
    if (usual !== undefined) return usual;
    if (start === this.#lastKey.start) return this.#lastKey.key;
    this.isFull ||= ++this.#found.keysDecoded > MAX_KEYS_DECODED;
    const key = this.#bytes.toString('utf8', start + 1, end - 1);
    this.#lastKey = { start, key: key.includes('\\') ? JSON.parse(`"${key}"`) : key };
    return this.#lastKey.key;
  }
}

/** Whether a long string under this key is base64 media. `start` is the offset of its opening quote. */
function isMedia(key: string, bytes: Buffer, start: number): boolean {
  return MEDIA_KEYS.has(key) && BASE64_START.test(bytes.toString('latin1', start, start + MEDIA_MIN_BYTES));
}

function nothingFound(): Findings {
  return {
    members: [],
    memberCount: 0,
    keysDecoded: 0,
    mediaCount: 0,
    mediaBytes: 0,
    weight: 0,
    values: 0,
    itemCount: 0,
    itemSpans: [],
    unclearItemKey: undefined,
  };
}

function copyOf(findings: Readonly<Findings>): Findings {
  return Object.assign(nothingFound(), findings, {
    members: [...findings.members],
    itemSpans: [...findings.itemSpans],
  });
}

/** Every message repeats the same few keys, and comparing bytes is far cheaper than decoding them. */
function plainItemKey(bytes: Buffer, start: number, end: number): string | undefined {
  for (const key of ITEM_KEYS_BY_LENGTH[end - start] ?? NO_KEYS) {
    let matched = 0;
    while (matched < key.length && bytes[start + matched] === key.charCodeAt(matched)) matched++;
    if (matched === key.length) return key;
  }
  return undefined;
}
