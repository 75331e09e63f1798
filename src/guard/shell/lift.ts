import { LIFTED } from '../marks.ts';
import type { WorkMeter } from '../meter.ts';

const MIN_LIFTED = 64;
const IN_CODE =
  /\\.|(?<![^\s;&|(])#.*|\$'(?:[^'\\]|\\.){0,999}'|<<<|<<(-?)[ \t]*((?:[\w.\\-]|'[^'\n]*'|"[^"\n]*")+)|['"()\n]/g;
const IN_QUOTES = /(?:[^"\\`$]+|\\[\s\S]|\$(?!\()){0,999}/y;
const PLACEHOLDER = /\ufffe(\d+)\ufffe/g;

interface HereDocument {
  readonly delimiter: string;
  readonly quoted: boolean;
  readonly indented: boolean;
}

/**
 * Replaces long here-documents and quoted strings with numbered placeholders, so that a file written by a command costs
 * the parser nothing and the commands around it are still judged. Substitutions in such text stay in the source.
 */
export function liftText(meter: WorkMeter, source: string, lifted: string[]): string {
  let result = '';
  let copied = 0;
  let tokens = 0;
  const lift = (start: number, end: number, escaped?: RegExp): void => {
    if (end - start < MIN_LIFTED) return;
    const text = source.slice(start, end);
    result += `${source.slice(copied, start)}${LIFTED}${lifted.length}${LIFTED}`;
    lifted.push(escaped ? text.replace(escaped, '$1') : text);
    copied = end;
  };

  const liftBody = (start: number, { delimiter, quoted, indented }: HereDocument): number => {
    const closing = new RegExp(`\\n${indented ? '\\t*' : ''}${delimiter.replace(/\W/g, '\\$&')}(?=\\n|$)`, 'g');
    closing.lastIndex = start - 1;
    const found = closing.exec(source);
    const end = found?.index ?? source.length;
    let from = start;
    for (const live of quoted ? [] : source.slice(start, end).matchAll(/(?:\\[\\$`]|\$\(|`).*/g)) {
      if (!meter.affords(++tokens)) return source.length;
      if (!/(?<!\\)(?:\$\(|`)|\\\\/.test(live[0])) continue;
      lift(from, start + live.index, /\\([\\$`])/g);
      from = start + live.index + live[0].length;
    }
    lift(from, end, quoted ? undefined : /\\([\\$`])/g);
    return found ? closing.lastIndex : end;
  };

  const open: string[] = [];
  const pending: HereDocument[] = [];
  for (let at = 0; at < source.length && meter.affords(tokens); tokens++) {
    if (open.at(-1) === '"') {
      IN_QUOTES.lastIndex = at;
      const end = at + (IN_QUOTES.exec(source)?.[0].length ?? 0);
      lift(at, end, /\\([\\$`"])/g);
      if (source[end] === '"') open.pop();
      else if (source.startsWith('$(', end)) open.push('(');
      at = source[end] === '`' ? source.indexOf('`', end + 1) + 1 || source.length : end;
      if (source[end] === '"' || end === source.length - 1) at++;
      else if (source.startsWith('$(', end)) at += 2;
      continue;
    }
    IN_CODE.lastIndex = at;
    const match = IN_CODE.exec(source);
    if (!match) break;
    const [token, dash, word] = match;
    at = IN_CODE.lastIndex;
    if (word) pending.push({ delimiter: word.replace(/['"\\]/g, ''), quoted: /['"\\]/.test(word), indented: !!dash });
    else if (token === '"' || token === '(') open.push(token);
    else if (token === ')') open.pop();
    else if (token === "'") {
      const end = source.indexOf("'", at) + 1 || source.length + 1;
      lift(at, end - 1);
      at = end;
    } else if (token === '\n') {
      for (const document of pending.splice(0)) at = liftBody(at, document) + 1;
    }
  }
  meter.spend(tokens / 4);
  return result + source.slice(copied);
}

export function restoreText(text: string, lifted: readonly string[]): string {
  return lifted.length === 0 ? text : text.replace(PLACEHOLDER, (_, number: string) => lifted[Number(number)] ?? '');
}
