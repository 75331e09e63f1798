import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../json/scan.ts';

/** Cuts a stream that is one JSON array after each of its items, and after its end: `[{…}`, `,{…}`, `]`. */
export class ItemBoundaries {
  #depth = 0;
  #position: 'outside' | 'string' | 'escape' = 'outside';

  /** The offset just past the current item, or -1 if it goes on. */
  next(chunk: Buffer, from: number): number {
    for (let at = from; at < chunk.length; at++) {
      const byte = chunk[at];
      if (this.#position === 'escape') this.#position = 'string';
      else if (this.#position === 'string') {
        if (byte === BACKSLASH) this.#position = 'escape';
        else if (byte === QUOTE) this.#position = 'outside';
      } else if (byte === QUOTE) this.#position = 'string';
      else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) this.#depth++;
      else if ((byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) && --this.#depth <= 1) return at + 1;
    }
    return -1;
  }
}

/** The item in such a piece, without the `[` or `,` before it. The array's end is returned as `[DONE]`. */
export function itemData(piece: string): string {
  const item = piece.trim().replace(/^[[,]\s*/, '');
  return item === ']' ? '[DONE]' : item;
}
