/** Replaces a span of a body's decoded bytes. An empty span inserts. */
export interface Edit {
  readonly start: number;
  readonly end: number;
  readonly text: string | Buffer;
}

/** Keeps every byte outside the spans as it was. The edits may come in any order, but must not overlap. */
export function applyEdits(bytes: Buffer, edits: readonly Edit[]): Buffer {
  const pieces: Buffer[] = [];
  let copied = 0;
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    if (start < copied) throw new Error(`two edits to a request overlap at byte ${start}`);
    pieces.push(bytes.subarray(copied, start), Buffer.from(text));
    copied = end;
  }
  pieces.push(bytes.subarray(copied));
  return Buffer.concat(pieces);
}
