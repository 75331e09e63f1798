import { unescapeText } from '../escapes.ts';
import type { WorkMeter } from '../meter.ts';

/** `other` is read loosely, for the calls that Perl, Ruby, PHP, Lua and awk spell as Python does. */
export type Language = 'python' | 'javascript' | 'other';

export interface Token {
  /** A `template` has fields to fill in, and a `command` is run by a shell. */
  readonly kind: 'name' | 'string' | 'template' | 'command' | 'symbol';
  readonly text: string;
}

// An unclosed string still matches, up to the end of its line or of the code, so that the lexer never backtracks.
const quoted = (quote: string, stop = ''): string =>
  `${quote}[^${quote}\\\\${stop}]*(?:\\\\[^][^${quote}\\\\${stop}]*)*${quote}?`;
const ONE_LINE = `${quoted("'", '\\n')}|${quoted('"', '\\n')}`;
const lexer = (comment: string, string: string): RegExp =>
  new RegExp(`[ \\t\\r]+|${comment}|(${string})|([\\w$]+)|([=!<>+]=+|=>|::|->|[^])`, 'gy');

const LEXERS: Readonly<Record<Language, RegExp>> = {
  python: lexer('#.*', `[rRbBfFuU]{0,2}(?:'''[^]*?(?:'''|$)|"""[^]*?(?:"""|$)|${ONE_LINE})`),
  javascript: lexer(String.raw`//.*|/\*[^]*?(?:\*/|$)`, `${ONE_LINE}|${quoted('`')}`),
  other: lexer('#.*', `${quoted("'")}|${quoted('"')}|${quoted('`')}`),
};

export function tokenise(meter: WorkMeter, language: Language, code: string): Token[] {
  const tokens: Token[] = [];
  meter.spend(code.length / 24);
  for (const [, string, name, symbol] of code.matchAll(LEXERS[language])) {
    meter.spend(0.25);
    if (string) tokens.push(stringToken(meter, language, string));
    else if (name) tokens.push({ kind: 'name', text: name });
    else if (symbol) tokens.push({ kind: 'symbol', text: symbol === '::' || symbol === '->' ? '.' : symbol });
  }
  return tokens;
}

function stringToken(meter: WorkMeter, language: Language, literal: string): Token {
  const [, prefix = '', quote = ''] = /^(\w*)('''|"""|.)/.exec(literal) ?? [];
  const body = literal.slice(prefix.length + quote.length, literal.endsWith(quote) ? -quote.length : undefined);
  const text = /r/i.test(prefix) ? body : unescapeText(meter, body);
  if (quote === '`') return { kind: language === 'other' ? 'command' : 'template', text };
  return { kind: /f/i.test(prefix) ? 'template' : 'string', text };
}
