import type { WorkMeter } from './meter.ts';

const ESCAPE = /\\(?:x([\da-fA-F]{1,2})|(?:u|U0000)([\da-fA-F]{4})|([0-7]{1,3})|([ntr\\'"`]))/g;
const NAMED: Readonly<Record<string, string>> = { n: '\n', t: '\t', r: '\r' };

/** Reads the backslash escapes that printf, Python and JavaScript have in common. */
export function unescapeText(meter: WorkMeter, text: string): string {
  meter.spend(text.includes('\\') ? text.length / 32 : 0);
  return text.replace(ESCAPE, (_, byte?: string, unit?: string, octal?: string, letter?: string) => {
    if (letter) return NAMED[letter] ?? letter;
    return String.fromCharCode(octal ? Number.parseInt(octal, 8) : Number.parseInt(byte ?? unit ?? '', 16));
  });
}
