import { type JsonVisitor, OPEN_OBJECT, QUOTE, scanJson } from './scan.ts';

/** A string in JSON that a model reads or wrote. The span includes its quotes. */
export interface Text {
  readonly start: number;
  readonly end: number;
  /** The nearest key. */
  readonly key: string;
  /** Which choice, block or call it belongs to, by the indexes in the objects around it. */
  owner: string;
}

/** What an object's members reveal about the object. */
interface About {
  type?: string;
  isThought?: boolean;
  isSigned?: boolean;
  index?: string;
}

const LONGEST_KEY = 64;
const INDEX = /^(?:index|output_index|content_index|json_?path)$/i;
const REASONING = /thinking|reasoning|compaction/;
const SIGNATURE = /^(?:(?:thought_?)?signature|encrypted_\w+)$/i;
/** These hold media, or an address from which the provider is to fetch it. */
const MEDIA = /^(?:(?:image|video|audio|file)_url|input_audio|(?:inline|file|multimodal)_?data|images)$/i;
const BASE64 = /^"(?:data:[^,]{0,100};base64,|[A-Za-z\d+/\\=]*"?$)/;
const MEDIA_MIN_BYTES = 256;

/**
 * Finds every string, whatever block it is in, so that new kinds of block are covered too. Returns undefined if the
 * bytes are not JSON. A request's media, signatures and signed reasoning are left out. So is all typed reasoning in a
 * reply, since its signature arrives only afterwards.
 */
export function textsIn(bytes: Buffer, side: 'request' | 'reply'): Text[] | undefined {
  const walk = new TextWalk(bytes, side);
  return scanJson(bytes, 0, walk) === 'valid' ? walk.texts : undefined;
}

class TextWalk implements JsonVisitor {
  readonly texts: Text[] = [];
  readonly #bytes: Buffer;
  readonly #isRequest: boolean;
  /** What is known of each unfinished object, indexed by the depth of its members. */
  readonly #open: (About | undefined)[] = [];

  constructor(bytes: Buffer, side: 'request' | 'reply') {
    this.#bytes = bytes;
    this.#isRequest = side === 'request';
  }

  value(depth: number, start: number, end: number, keyStart: number, keyEnd: number): void {
    const key = depth === 0 ? '' : this.#short(keyStart + 1, keyEnd - 1);
    const first = this.#bytes[start];
    if (first === QUOTE && !this.#isOpaque(key, start, end)) this.texts.push({ start, end, key, owner: '' });
    this.#note(depth, key, start, end);

    // Members end before their object does, so their texts are removed or labelled here, once the object is known.
    const about = (first === OPEN_OBJECT && this.#open[depth + 1]) || {};
    this.#open[depth + 1] = undefined;
    const isReasoning = about.isThought || REASONING.test(about.type ?? '');
    const isMedia = MEDIA.test(key) || (key === 'source' && (about.type === 'url' || about.type === 'base64'));
    const isLeftOut = this.#isRequest ? isMedia || (isReasoning && about.isSigned) : isReasoning;
    if (!isLeftOut && !about.index) return;
    const inside = this.texts.findLastIndex((text) => text.start < start) + 1;
    if (isLeftOut) this.texts.length = inside;
    else for (const text of this.texts.slice(inside)) text.owner += `${key} ${about.index}`;
  }

  #note(depth: number, key: string, start: number, end: number): void {
    const about = (): About => {
      this.#open[depth] ??= {};
      return this.#open[depth];
    };
    if (key === 'type') about().type = this.#short(start + 1, end - 1);
    else if (key === 'thought') about().isThought = this.#short(start, end) === 'true';
    else if (SIGNATURE.test(key)) about().isSigned ||= this.#bytes[start] === QUOTE && end - start > '""'.length;
    // Some servers leave out an index of zero in some events.
    else if (INDEX.test(key) && this.#short(start, end) !== '0')
      about().index = `${about().index ?? ''}${key}${this.#short(start, end)}`;
  }

  #isOpaque(key: string, start: number, end: number): boolean {
    if (SIGNATURE.test(key)) return true;
    if (!this.#isRequest || end - start < MEDIA_MIN_BYTES) return false;
    const opening = this.#bytes.toString('latin1', start, Math.min(end, start + MEDIA_MIN_BYTES));
    // Long base64 under another key may be the first part of a file that a tool has printed.
    return BASE64.test(opening) && (key === 'data' || key === 'result' || opening.startsWith('"data:'));
  }

  #short(start: number, end: number): string {
    return this.#bytes.toString('latin1', start, Math.min(end, start + LONGEST_KEY));
  }
}
