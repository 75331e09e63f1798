const LF = 0x0a;
const CR = 0x0d;
const COLON = 0x3a;
const ONE_DATA_LINE = /^data:[^\r\n]*\n\n$/;

type Position = 'start' | 'comment' | 'line' | 'after LF' | 'after CR' | 'after CRLF' | 'after CRLF CR';

/** Finds where server-sent events end, with any of the three line endings, wherever the chunks are cut. */
export class EventBoundaries {
  #position: Position = 'start';

  /** The offset just past the current event, or -1 if it continues. A comment between events counts as an event. */
  next(chunk: Buffer, from: number): number {
    for (let at = from; at < chunk.length; at++) {
      if (this.#position === 'line') {
        while (at < chunk.length && (chunk[at] as number) > CR) at++;
        if (at === chunk.length) break;
      }
      const byte = chunk[at] as number;
      const before = this.#position;
      this.#position = advance(before, byte);
      if (this.#position === 'start') return before === 'after CRLF CR' && byte !== LF ? at : at + 1;
    }
    return -1;
  }
}

function advance(position: Position, byte: number): Position {
  if (position === 'after CRLF CR') return 'start';
  if (byte === LF) {
    if (position === 'line') return 'after LF';
    return position === 'after CR' ? 'after CRLF' : 'start';
  }
  if (byte === CR) {
    if (position === 'line') return 'after CR';
    return position === 'after CRLF' ? 'after CRLF CR' : 'start';
  }
  return position === 'comment' || (position === 'start' && byte === COLON) ? 'comment' : 'line';
}

/** The data of one event. Failing servers may also write bare JSON, and llama.cpp writes an `error` field. */
export function eventData(event: string): string {
  if (ONE_DATA_LINE.test(event)) return event.slice(5, -2);
  let data = '';
  for (const spaced of event.includes('\r') ? event.split(/[\r\n]/) : event.split('\n')) {
    const line = spaced.trimStart();
    if (line.startsWith('data:')) data += data ? `\n${line.slice(5)}` : line.slice(5);
    else if (line.startsWith('{')) data += `\n${line}`;
    else if (line.startsWith('error:')) data += '\n{"error":true}';
  }
  return data;
}
