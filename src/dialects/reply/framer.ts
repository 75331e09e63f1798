import { isObject, type Json, parseJson } from '../../base/json.ts';
import { COMMA, OPEN_ARRAY, OPEN_OBJECT } from '../json/scan.ts';
import type { Framing } from '../types.ts';
import { ItemBoundaries, itemData } from './array.ts';
import { ByteQueue } from './bytes.ts';
import { EventBoundaries, eventData } from './sse.ts';

/** A larger event, line or document is relayed or held, but not read. */
export const MAX_FRAME_BYTES = 16 * 1024 * 1024;

/** A frame with more values is not read either, since parsing it would take seconds. Values are counted by commas. */
const MAX_FRAME_VALUES = 2_000_000;

/** The most lines of a broken event that are parsed one by one. Each failed parse is slow. */
const MAX_LINES_TRIED = 100;

/** Represents OpenAI's `[DONE]`. Compare it by identity. */
export const DONE: Json = Object.freeze({});

const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const LF = 0x0a;
const LINE_BREAK = /[\r\n]+/;
const LONE_OBJECT = /^\{.+\}$/s;

export interface Frame {
  readonly bytes: Buffer;
  /** Usually one. A comment has none. */
  readonly events: readonly Json[];
  /** Data that is not JSON. */
  readonly garbled?: string;
  /** The bytes are one piece of a frame that is too large to read. */
  readonly oversized?: true;
}

/** Cuts a reply into frames. The framing is detected from the bytes, since content types are often wrong. */
export class Framer {
  framing: Framing | 'document' | undefined;
  readonly #onFrame: (frame: Frame) => void;
  readonly #expected: Framing | undefined;
  #boundaries: EventBoundaries | ItemBoundaries | undefined;
  readonly #partial = new ByteQueue();
  #oversized = false;
  #firstLine = true;

  /** `expected` is the kind of stream that the client asked for, if any. Otherwise an array is a document. */
  constructor(onFrame: (frame: Frame) => void, expected?: Framing) {
    this.#expected = expected;
    this.#onFrame = onFrame;
  }

  /** The start of a frame that has not ended yet. */
  get partial(): Pick<ByteQueue, 'length' | 'peek'> {
    return this.#partial;
  }

  get midFrame(): boolean {
    return this.#oversized || this.#partial.length > 0;
  }

  /** Many clients parse each line of a stream separately, even if the lines together form one JSON value. */
  get #mayBeReadByLine(): boolean {
    return this.framing === 'sse' || (this.#expected !== undefined && this.#expected !== 'array');
  }

  push(chunk: Buffer): void {
    let start = 0;
    let from = this.framing ? 0 : this.#sniff(chunk);
    while (start < chunk.length) {
      const end = this.#frameEnd(chunk, from);
      const piece = start === 0 && end === chunk.length ? chunk : chunk.subarray(start, end < 0 ? undefined : end);
      if (this.#oversized || this.#partial.length + piece.length > MAX_FRAME_BYTES) this.#skip(piece, end >= 0);
      else if (end < 0) this.#partial.add(piece);
      else this.#complete(piece);
      if (end < 0) return;
      start = from = end;
    }
  }

  end(): void {
    if (this.#partial.length > 0) this.#onFrame(this.#read(this.#partial.take()));
  }

  /** Detects the framing from the first significant byte, and returns that byte's offset. */
  #sniff(chunk: Buffer): number {
    const at = chunk.findIndex((byte) => byte > 0x20 && !BYTE_ORDER_MARK.includes(byte));
    if (at < 0) return at;
    if (chunk[at] === OPEN_ARRAY) this.framing = this.#expected === 'array' ? 'array' : 'ndjson';
    else this.framing = chunk[at] === OPEN_OBJECT ? 'ndjson' : 'sse';
    if (this.framing === 'sse') this.#boundaries = new EventBoundaries();
    if (this.framing === 'array') this.#boundaries = new ItemBoundaries();
    return at;
  }

  #frameEnd(chunk: Buffer, from: number): number {
    if (this.#boundaries) return this.#boundaries.next(chunk, from);
    const lineEnd = this.framing === 'ndjson' ? chunk.indexOf(LF, from) : -1;
    return lineEnd < 0 ? -1 : lineEnd + 1;
  }

  #skip(piece: Buffer, isLast: boolean): void {
    this.#oversized = !isLast;
    if (this.#partial.length > 0) this.#onFrame({ bytes: this.#partial.take(), events: [], oversized: true });
    this.#onFrame({ bytes: piece, events: [], oversized: true });
  }

  #complete(piece: Buffer): void {
    if (this.#partial.length > 0) this.#partial.add(piece);
    const frame = this.#read(this.#partial.length > 0 ? this.#partial.take() : piece);
    const opensDocument = this.framing === 'ndjson' && this.#firstLine && frame.garbled !== undefined;
    this.#firstLine = false;
    if (opensDocument) {
      this.framing = 'document';
      this.#partial.add(frame.bytes);
    } else {
      this.#onFrame(frame);
    }
  }

  #read(bytes: Buffer): Frame {
    if (hasTooManyValues(bytes)) return { bytes, events: [], oversized: true };
    const text = bytes.toString();
    const data = this.framing === 'array' ? itemData(text) : (this.framing === 'sse' ? eventData(text) : text).trim();
    const events = eventsIn(data);
    if (events)
      return this.#mayBeReadByLine && LINE_BREAK.test(data) ? withLines(bytes, events, data) : { bytes, events };
    const lines = data.split('\n', MAX_LINES_TRIED + 1).map((line) => line.trim());
    if (lines.length > MAX_LINES_TRIED) return { bytes, events: [], garbled: data };
    const parsed = lines.map((line) => (lines.length > 1 ? eventsIn(line) : undefined));
    const garbled = lines.filter((_, position) => !parsed[position]).join('\n');
    return { bytes, events: parsed.flatMap((found) => found ?? []), garbled };
  }
}

export function hasTooManyValues(bytes: Buffer): boolean {
  if (bytes.length <= MAX_FRAME_VALUES) return false;
  let commas = 0;
  for (let at = 0; at < bytes.length; at++) if (bytes[at] === COMMA) commas++;
  return commas > MAX_FRAME_VALUES;
}

/** Handles valid JSON that spans several lines, where a client may read a single line as an event of its own. */
function withLines(bytes: Buffer, events: readonly Json[], data: string): Frame {
  const lines = data.split(LINE_BREAK).map((line) => line.trim());
  const lone = lines.filter((line) => LONE_OBJECT.test(line));
  if (lone.length === 0) return { bytes, events };
  if (lone.length > MAX_LINES_TRIED) return { bytes, events, garbled: lone.join('\n') };
  const found = lone.flatMap((line) => eventsIn(line) ?? []);
  // The lines may be a list's own items, which were read already. If so, removing them shortens the list to match.
  const others = eventsIn(lines.map((line) => (LONE_OBJECT.test(line) ? '0' : line)).join(''));
  const areItems = found.length === lone.length && others?.length === events.length - lone.length;
  return { bytes, events: areItems ? events : [...events, ...found] };
}

/** Undefined if the data is not JSON. llama.cpp answers several prompts with a list of documents. */
function eventsIn(data: string): Json[] | undefined {
  if (data === '') return [];
  if (data === '[DONE]') return [DONE];
  const value = parseJson(data);
  if (isObject(value)) return [value];
  if (Array.isArray(value)) return value.filter(isObject);
  return value === undefined ? undefined : [];
}
