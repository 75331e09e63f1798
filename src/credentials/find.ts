import { type Found, privateKeysIn, vendorKeysIn } from './formats.ts';
import { matchAt, matchesOf } from './matching.ts';
import { kindOfName, type NameKind, PART_OF_NAME } from './names.ts';
import { isPlausible, type Writing } from './plausible.ts';

// Text often holds JSON, so a quote may have backslashes before it, and a line break may be written as `\n`.

/** A place where a secret is expected, and the value that stands there. */
interface Candidate {
  readonly kind: NameKind;
  readonly start: number;
  readonly end: number;
  readonly writing: Writing;
  /** Only spaces or words part it from its name. */
  readonly isProse?: boolean;
}

const QUOTE = String.raw`\\{0,7}["'\x60]`;
const GAP = String.raw`(?:[ \t]|\\+t){0,60}`;
const ASSIGNMENT = String.raw`(?:${QUOTE})?\]?(?:: ?\w+ (?==))?${GAP}(?:=>|:=|[:=])(?![=:>]|//)${GAP}`;
/** What can stand between a name and its value. The first that fits is taken. */
const SEPARATORS = Object.entries({
  // As in `name: DB_PASSWORD`, with `value: …` on the next line.
  pair: String.raw`(?:${QUOTE})?,?(?:\s|\\+[nrt]){0,60}(?:${QUOTE})?[Vv]alue${ASSIGNMENT}`,
  assignment: ASSIGNMENT,
  list: `${QUOTE}, ?(?=${QUOTE})`,
  tag: String.raw`>(?=[^<\s]+</)`,
  column: String.raw`(?:[ |│]{2}|\t|\\+t)(?:[ \t|│]|\\+t){0,60}| is:? `,
  space: ' ',
}).map(([name, pattern]) => ({ name, pattern: new RegExp(pattern, 'y') }));
const END_OF_NAME = new RegExp(String.raw`(?:${PART_OF_NAME})[\w.-]{0,40}`, 'gi');
const END_OF_LINE = /[,;.]?(?:[ \t|│]*(?:$|[\r\n#]|\\+[nr])|\\*["'`])/y;
const START_OF_NAME = /(?<=(\\?[\w.-]{0,60}))/y;
const ESCAPE = /^\\(?:u[\da-f]{4}|[nrt])?/;
const OPENING_QUOTE = new RegExp(QUOTE, 'y');
const SCHEME = /(?:bearer|basic|token) /iy;
const BARE_VALUE = /(?:[^\s\p{Cc}"'`\\]|["'](?=[\w!@#$%^&*])|\\+(?![nrt"'\\\s]|u00[01]|$)){1,8192}/uy;
const LONGEST_VALUE = 8192;
const USUAL_VALUE = 200;

/** Each pattern has a secret as its group, or else ends just before one. It starts with fixed text, which is fast to find. */
const PLACES: readonly (readonly [NameKind, RegExp])[] = [
  [
    'password',
    /:\/\/[^\s/:@"'\\]{0,256}:(?!\d+(?:[/?#]|\b[^\w@]))([^\s"'\\/]{1,512}|[^\s"'\\?#@]{1,512})(?=@[\w[$])/dg,
  ],
  ['key', /:\/\/(?:([\w-]{16,512})(?=@)|(?:hooks\.slack\.com\/services|[\w.]+\/api\/webhooks\/\d+)\/([\w/-]+))/dg],
  ['key', /earer ([\w.~+/=-]{8,})/dg],
  ['password', /curl [^\n]{0,300}?(?<= )(?:-u ?|--user[ =])\\*["']?[^\s:"']{0,64}:([^\s"'\\]+)/dg],
  [
    'password',
    /(?:mysql|mariadb|mongo|sshpass|sqlcmd|docker login)(?:[^\n;|&]|(?<=\\)\n){0,200}?(?:\s|\\n)-[pP] ?(?![-\d]+\b)/dg,
  ],
  [
    'password',
    /redis-cli [^\n;|&]{0,200}?(?<= )-a |(?:IDENTIFIED BY|identified by) (?=\\*')|auth=\([^,()\n]{1,80}, ?(?=\\*["'])/dg,
  ],
  ['password', /(?:echo|printf) (?:-n )?(?=\S{1,200} ?\|[^|\n]{0,200}(?:sudo -\w*S|--password-stdin))/dg],
];

/**
 * The credentials in a text, in order, and never overlapping. Each has a definite sign: a vendor's format, a private
 * key's header, or a name or a place that says that a secret follows. With `isWary`, whatever follows such a sign counts,
 * plausible or not. That suits text which is to be stored, where nothing is lost by hiding too much.
 */
export function findCredentials(text: string, { isWary = false } = {}): Found[] {
  const byPlace = [...namedIn(text), ...placedIn(text)].filter(({ kind, start, end, writing, isProse }) => {
    const value = text.slice(start, end);
    // A substitution is a command, which may be the very thing that the guard flagged.
    if (isWary && !isProse && kind !== 'key') return value !== '' && !/^(?:\$\(|`)/.test(value);
    return isPlausible(value, kind, writing);
  });
  const others = byPlace.filter(({ start }) => !text.startsWith('-----BEGIN', start));
  // A known format tells more than a name does, so it comes first and keeps its kind.
  const all = [...privateKeysIn(text), ...vendorKeysIn(text), ...others].sort((one, other) => one.start - other.start);
  const found: Found[] = [];
  for (const next of all) {
    const last = found.at(-1);
    if (!last || next.start >= last.end) found.push(next);
    else if (next.end > last.end) found[found.length - 1] = { ...last, end: next.end };
  }
  return found;
}

function* namedIn(text: string): Iterable<Candidate> {
  let readTo = 0;
  for (const { index, 0: rest } of matchesOf(END_OF_NAME, text)) {
    if (index < readTo) continue;
    const name = (matchAt(START_OF_NAME, text, index)?.[1] ?? '').replace(ESCAPE, '') + rest;
    const kind = kindOfName(name);
    const candidate = kind && valueAfter(text, name, index + rest.length);
    if (!candidate) continue;
    // Otherwise `key=key=key=…` would be read again from each of its names.
    if (candidate.end - candidate.start > USUAL_VALUE) readTo = candidate.end;
    yield { kind, ...candidate };
  }
}

function valueAfter(text: string, name: string, nameEnd: number): Omit<Candidate, 'kind'> | undefined {
  const separator = SEPARATORS.find(({ pattern }) => matchAt(pattern, text, nameEnd));
  if (!separator) return undefined;
  const between = text.slice(nameEnd, separator.pattern.lastIndex);
  const before = text.slice(Math.max(0, nameEnd - name.length - 4), nameEnd - name.length);
  const isOption = name.startsWith('--') || before === 'ENV ';
  const isVariable = name === name.toUpperCase();
  const isSetting = between === '=' && /[?&;]$/.test(before) && !name.includes('.');
  if (separator.name === 'list' && !isOption && !isVariable) return undefined;

  const stops = separator.name === 'tag' ? '<' : isSetting ? '&;)' : '';
  const { start, end, isQuoted } = valueAt(text, nameEnd + between.length, stops);
  const isLiteral = isSetting || separator.name === 'tag' || (isVariable && between === '=');
  if (isLiteral || (isOption && text[start] !== '-')) return { start, end, writing: 'literal' };
  // Test runners print "PASS: name", and people write "pass x" to mean another thing.
  const isProse = separator.name === 'space' || (/^pass$/i.test(name) && !isQuoted);
  if (isProse) return { start, end, writing: 'inline', isProse };
  if (isQuoted) return { start, end, writing: 'quoted' };
  const endsLine = matchAt(END_OF_LINE, text, end) && !/[,)\]}]./.test(text.slice(start, end));
  return { start, end, writing: endsLine ? 'bare' : 'inline', isProse: separator.name === 'column' };
}

function* placedIn(text: string): Iterable<Candidate> {
  for (const [kind, pattern] of PLACES) {
    for (const { index, 0: whole, indices } of matchesOf(pattern, text)) {
      const group = indices?.slice(1).find(Boolean);
      const { start, end } = group ? { start: group[0], end: group[1] } : valueAt(text, index + whole.length, '&;');
      yield { kind, start, end, writing: 'literal' };
    }
  }
}

/** A value in quotes ends at its closing quote. Any other ends at a space, or at one of `stops`. */
function valueAt(text: string, at: number, stops: string): { start: number; end: number; isQuoted: boolean } {
  const [quote = ''] = matchAt(OPENING_QUOTE, text, at) ?? [];
  const start = at + quote.length + (matchAt(SCHEME, text, at + quote.length)?.[0].length ?? 0);
  if (quote) {
    const [line = ''] = text.slice(start, start + LONGEST_VALUE).split('\n', 1);
    let close = line.indexOf(quote);
    while (close > 0 && line[close - 1] === '\\') close = line.indexOf(quote, close + 1);
    if (close >= 0) return { start, end: start + close, isQuoted: true };
  }
  const [word = ''] = matchAt(BARE_VALUE, text, start) ?? [];
  const [value = ''] = stops ? word.split(new RegExp(`[${stops}]`), 1) : [word];
  return { start, end: start + value.replace(/[,;.)\]}]{1,8}$/, '').length, isQuoted: false };
}
