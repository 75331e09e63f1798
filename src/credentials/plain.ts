import type { Found } from './formats.ts';
import { matchesOf } from './matching.ts';

/** A terminal's colour, or a character that JSON need not escape. Go escapes `&`, .NET `"` and `+`, and PHP `/`. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour starts with the escape character.
const DRESSING = /(?:\x1b|\\{1,8}u001[bB])\[[\d;]{0,20}[mK]|\\{1,8}(?:u00([2-7][\da-fA-F])|(\/))/g;

/** Searches the text as a person would read it, and gives the places in the text as it is written. */
export function findInPlain(text: string, find: (plain: string) => Found[]): Found[] {
  if (!text.includes('\\') && !text.includes('\x1b')) return find(text);
  /** For each change: its span in the plain text, and how much shorter that text is by then. */
  const changes: { start: number; end: number; shorterBy: number }[] = [];
  let [plain, copied] = ['', 0];
  for (const { index, 0: dressing, 1: code, 2: slash = '' } of matchesOf(DRESSING, text)) {
    const character = code ? String.fromCharCode(Number.parseInt(code, 16)) : slash;
    plain += text.slice(copied, index) + character;
    copied = index + dressing.length;
    changes.push({ start: plain.length - character.length, end: plain.length, shorterBy: copied - plain.length });
  }

  let passed = 0;
  const shift = (): number => changes[passed - 1]?.shorterBy ?? 0;
  return find(plain + text.slice(copied)).map((found) => {
    while ((changes[passed]?.end ?? Infinity) <= found.start) passed++;
    const start = found.start + shift();
    while ((changes[passed]?.start ?? Infinity) < found.end) passed++;
    return { ...found, start, end: found.end + shift() };
  });
}
