import { styleText } from 'node:util';
import stringWidth from 'string-width';
import { wantsColor } from '../base/color.ts';
import { printable } from '../base/text.ts';

const PIPE_WIDTH = 120;
const MIN_WIDTH = 40;

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow';

export function paint(text: string, style: Style | undefined): string {
  return style && wantsColor(process.stdout) ? styleText(style, text, { validateStream: false }) : text;
}

export function terminalWidth(): number {
  return Math.max(MIN_WIDTH, process.stdout.columns || Number.parseInt(process.env.COLUMNS ?? '', 10) || PIPE_WIDTH);
}

/** Replaces control characters, and cuts the text to this width. */
export function fit(text: string, width: number): string {
  const safe = printable(text, 4000);
  if (stringWidth(safe) <= width) return safe;
  let kept = '';
  let used = 1;
  for (const { segment: character } of new Intl.Segmenter().segment(safe)) {
    used += stringWidth(character);
    if (used > width) break;
    kept += character;
  }
  return `${kept}…`;
}

/** Replaces control characters, and wraps the text to the terminal's width. Later lines start with `indent` spaces. */
export function wrap(text: string, indent: number): string[] {
  const width = terminalWidth();
  const lines = [''];
  for (const word of printable(text, 4000).split(/(?= [^ ])/)) {
    const line = lines.pop() ?? '';
    if (line.trim() === '' || stringWidth(line + word) <= width) lines.push(line + word);
    else lines.push(line.trimEnd(), ' '.repeat(indent) + word.trimStart());
  }
  return lines;
}

/** Resolves once the lines are written. Returns false if the reader has closed the pipe, as `head` does. */
export async function printLines(lines: readonly string[]): Promise<boolean> {
  if (lines.length === 0) return true;
  return new Promise((resolve) => process.stdout.write(`${lines.join('\n')}\n`, (error) => resolve(!error)));
}

/** Prints one line on stderr, with control characters replaced. */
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
