import { wantsColor } from '../base/color.ts';
import { printable } from '../base/text.ts';

const STYLES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33 } as const;
const PIPE_WIDTH = 120;
const MIN_WIDTH = 40;
const WIDE =
  /[\p{Emoji_Presentation}\u1100-\u115F\u2E80-\uA4CF\uAC00-\uD7A3\uF900-\uFAFF\uFE30-\uFE6F\uFF00-\uFF60\u{20000}-\u{3FFFD}]/u;
const ZERO_WIDTH = /[\p{Mn}\p{Me}\p{Cf}]/u;

export type Style = keyof typeof STYLES;

export function paint(text: string, style: Style | undefined): string {
  return style && wantsColor(process.stdout) ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}

export function terminalWidth(): number {
  return Math.max(MIN_WIDTH, process.stdout.columns || Number.parseInt(process.env.COLUMNS ?? '', 10) || PIPE_WIDTH);
}

/** In terminal cells. */
export function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  let width = 0;
  for (const character of text) width += ZERO_WIDTH.test(character) ? 0 : WIDE.test(character) ? 2 : 1;
  return width;
}

/** Any text, made harmless and no wider than this. */
export function fit(text: string, width: number): string {
  const safe = printable(text, 4000);
  if (widthOf(safe) <= width) return safe;
  let kept = '';
  let used = 1;
  for (const character of safe) {
    used += widthOf(character);
    if (used > width) break;
    kept += character;
  }
  return `${kept}…`;
}

/** Any text, made harmless and broken at spaces to the terminal's width. Later lines start with `indent` spaces. */
export function wrap(text: string, indent: number): string[] {
  const width = terminalWidth();
  const lines = [''];
  for (const word of printable(text, 4000).split(/(?= [^ ])/)) {
    const line = lines.pop() ?? '';
    if (line.trim() === '' || widthOf(line + word) <= width) lines.push(line + word);
    else lines.push(line.trimEnd(), ' '.repeat(indent) + word.trimStart());
  }
  return lines;
}

/** Waits while the reader is behind. False once it has gone, as `head` does. */
export async function printLines(lines: readonly string[]): Promise<boolean> {
  if (lines.length === 0) return true;
  return new Promise((resolve) => process.stdout.write(`${lines.join('\n')}\n`, (error) => resolve(!error)));
}

/** One line on stderr, made harmless. */
export function printNote(text: string): void {
  process.stderr.write(`${printable(text, 2000)}\n`);
}

/** Local time, with the date unless it is today's. */
export function formatMoment(at: number): string {
  const date = dateOf(at);
  return date === dateOf(Date.now()) ? timeOf(at) : `${date} ${timeOf(at)}`;
}

export function dateOf(at: number): string {
  const date = new Date(at);
  return [date.getFullYear(), date.getMonth() + 1, date.getDate()].map((part) => `${part}`.padStart(2, '0')).join('-');
}

export function timeOf(at: number): string {
  return new Date(at).toTimeString().slice(0, 8);
}
