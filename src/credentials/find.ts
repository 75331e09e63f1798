import { type Found, privateKeysIn, vendorKeysIn } from './formats.ts';
import { matchAt, matchesOf } from './matching.ts';
import { kindOfName, mayBeSecret, type NameKind, PART_OF_NAME, QUALIFIERS } from './names.ts';
import { findInPlain } from './plain.ts';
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

type Place = readonly [NameKind, RegExp];

const QUOTE = String.raw`\\{0,7}["'\x60]`;
const GAP = String.raw`(?:[ \t]|\\+t){0,60}`;
const ASSIGNMENT = String.raw`(?:${QUOTE})?\]?(?:: ?\w+ (?==))?${GAP}(?:=>|:[=-]|:\*\*(?= )|\?=|[:=])(?![=:>]|//)${GAP}`;
const SPACE = String.raw`(?:\s|\\+[nrt]){0,60}`;
/** AWS prints this between a parameter's name and its value. */
const TYPE = `${QUOTE}Type${QUOTE}: ?${QUOTE}SecureString${QUOTE},`;
/** What can stand between a name and its value. The first that fits is taken. */
const SEPARATORS = Object.entries({
  // As in `name: DB_PASSWORD`, with `value: …` on the next line.
  pair: String.raw`(?:${QUOTE})?(?:,| \{)?${SPACE}(?:${TYPE}${SPACE})?(?:${QUOTE})?(?:value|(?:Parameter)?Value|default)${ASSIGNMENT}`,
  // YAML's `|` and `>` put the value on the next line.
  block: String.raw`: [|>][+-]?(?=[\r\n\\])${SPACE}`,
  assignment: ASSIGNMENT,
  list: `${QUOTE}, ?(?=${QUOTE})`,
  tag: String.raw`>(?=[^<>\s]+</)`,
  column: String.raw`(?:[ |│]{2}|\t|\\+t)(?:[ \t|│]|\\+t){0,60}| is:? `,
  space: ' ',
}).map(([name, pattern]) => ({ name, pattern: new RegExp(pattern, 'y') }));
const END_OF_NAME = new RegExp(String.raw`(?:${PART_OF_NAME})[\w.-]{0,40}(?: \d(?=:))?`, 'gi');
/** How every separator starts. Most names fail this test, which is much cheaper than judging the name. */
const MAY_HAVE_VALUE = /[\s"'`\\\]:=?>|│]|,\s/y;
const END_OF_LINE = /[,;.]?(?:[ \t|│]*(?:$|[\r\n#]|(?<= );|\\+[nr])|\\*["'`])/y;
const START_OF_NAME = new RegExp(String.raw`(?<=((?:${QUALIFIERS}) (?=key)|\\?[\w.-]{0,60}))`, 'iy');
/** An escape, or the file and line that `grep -C` prints, as in `.env-12-`. */
const BEFORE_NAME = /^(?:.*-\d+-|\\(?:u[\da-f]{4}|[nrt])?)/;
const OPENING_QUOTE = new RegExp(QUOTE, 'y');
const SCHEME = /(?:bearer|basic|token) /iy;
const BETWEEN_JSON_STRINGS = /"[}\]]*, ?["{]/;
const BARE_VALUE = /(?:[^\s\p{Cc}"'`\\<]|<(?!\/)|["'](?=[\w!@#$%^&*])|\\+(?![nrt"'\\\s]|u00[01]|$)){1,8192}/uy;
const LONGEST_VALUE = 8192;
const USUAL_VALUE = 200;
/** A name that its value follows as an option's does, in a Dockerfile, Redis's settings, SQL or an `openssl` command. */
const LIKE_AN_OPTION = /(?:ENV \S+|requirepass|(?:WITH|LOGIN|ENCRYPTED) PASSWORD|-pass(?:in|out)? pass)$/;

/** Each pattern has a secret as its group, or else ends just before one. It starts with fixed text, which is fast to find. */
const PLACES: readonly Place[] = [
  [
    'password',
    /:\/\/[^\s/:@"'\\]{0,256}:(?!\d+(?:[/?#]|\b[^\w@]))([^\s"'\\/]{1,512}|[^\s"'\\?#@]{1,512})(?=@[\w[$])/dg,
  ],
  ['key', /:\/\/(?:([\w-]{16,512})(?=@)|(?:hooks\.slack\.com\/services|[\w.]+\/api\/webhooks\/\d+)\/([\w/-]+))/dg],
  ['key', /earer ([\w.~+/=-]{8,})/dg],
  ['password', /curl (?:[^\n]|(?<=\\)\n){0,300}?(?<= )(?:-u ?|--user[ =])\\*["']?[^\s:"']{0,64}:([^\s"'\\]+)/dg],
  [
    'password',
    // After `mysql -p` and a space comes the name of a database.
    /(?:mysql|mariadb|mongo|sshpass|sqlcmd|docker login|az login|registry login)(?:[^\n;|&]|(?<=\\)\n){0,200}?(?:\s|\\n)-[pP](?:(?<!mysql.{0,200}) )?(?![-\d]+\b)/dg,
  ],
  [
    'password',
    /redis-cli [^\n;|&]{0,200}?(?<= )-a |(?:IDENTIFIED BY|identified by) (?=\\*')|auth=\([^,()\n]{1,80}, ?(?=\\*["'])/dg,
  ],
  ['password', /(?:echo|printf) (?:-n )?(?=\S{1,200} ?\|[^|\n]{0,200}(?:sudo -\w*S|--password-stdin|chpasswd))/dg],
];

/** These say too little to mask a request by, but enough to keep a value from being stored. */
const WARY_PLACES: readonly Place[] = [
  /PRIVATE KEY-----(.*?)(?=-----END|$)/dgs,
  /["'](?:authorization|cookie): ?(?:(?:bearer|basic|token) )?([^"'\n]+)/dgi,
  /\s(?:-u ?|--user[ =])["']?[^\s:"']{0,64}:([^\s"']+)/dg,
  /\b(?:mysql|mariadb|mongo|sshpass|sqlcmd|login)[^\n;|&]{0,200}?\s-[pP] ?(?!-)/dg,
  /\bpassword (?=["'])/dgi,
  /(?:hooks\.slack\.com\/services|\/api\/webhooks)\/([\w/-]+)/dg,
  /\b((?:[spr]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|pypi|gsk|xai)[-_][\w-]{12,}|(?:AIza|hvs\.|ya29\.|eyJ)[\w.-]{16,})/dg,
].map((pattern) => ['key', pattern]);

/**
 * The credentials in a text, in order, and never overlapping. Each has a definite sign: a vendor's format, a private
 * key's header, or a name or a place that says that a secret follows. With `isWary`, whatever follows such a sign counts,
 * plausible or not. That suits text which is to be stored, where nothing is lost by hiding too much.
 */
export function findCredentials(text: string, { isWary = false } = {}): Found[] {
  return findInPlain(text, (plain) => credentialsIn(plain, isWary));
}

function credentialsIn(text: string, isWary: boolean): Found[] {
  const candidates = [...namedIn(text, isWary), ...placedIn(text, isWary ? [...PLACES, ...WARY_PLACES] : PLACES)];
  const byPlace = candidates.filter(({ kind, start, end, writing, isProse }) => {
    const value = text.slice(start, end);
    // A substitution is a command, which may be the very thing that the guard flagged.
    if (isWary && !isProse) return value !== '' && !/^(?:\$\(|`)/.test(value);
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

function* namedIn(text: string, isWary: boolean): Iterable<Candidate> {
  let readTo = 0;
  for (const { index, 0: rest } of matchesOf(END_OF_NAME, text)) {
    if (index < readTo || !matchAt(MAY_HAVE_VALUE, text, index + rest.length)) continue;
    const name = (matchAt(START_OF_NAME, text, index)?.[1] ?? '').concat(rest).replace(BEFORE_NAME, '');
    const kind = kindOfName(name) ?? (isWary && mayBeSecret(name) ? 'key' : undefined);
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
  const before = text.slice(Math.max(0, nameEnd - name.length - 10), nameEnd - name.length);
  const isOption = name.startsWith('--') || LIKE_AN_OPTION.test(before + name);
  const isVariable = name === name.toUpperCase();
  const isSetting = between === '=' && /[?&;]$/.test(before) && !name.includes('.');
  if (separator.name === 'list' && !isOption && !isVariable) return undefined;

  const stops = separator.name === 'tag' ? '<' : isSetting ? '&;)' : '';
  const { start, end, isQuoted } = valueAt(text, nameEnd + between.length, stops);
  const isLiteral = isSetting || separator.name === 'tag' || (isVariable && between === '=');
  if (isLiteral || (isOption && text[start] !== '-')) return { start, end, writing: 'literal' };
  if (separator.name === 'space') return { start, end, writing: 'inline', isProse: !/\b(?:set|config) $/.test(before) };
  if (isQuoted) return { start, end, writing: 'quoted' };
  // Test runners print "PASS: name".
  if (/^pass$/i.test(name)) return { start, end, writing: 'inline' };
  // As in "the password is incorrect".
  if (between === ' is ' && /^[a-z]+$/.test(text.slice(start, end))) return undefined;
  const endsLine = matchAt(END_OF_LINE, text, end) && !/[,)\]}]./.test(text.slice(start, end));
  return { start, end, writing: endsLine ? 'bare' : 'inline', isProse: separator.name === 'column' };
}

function* placedIn(text: string, places: readonly Place[]): Iterable<Candidate> {
  for (const [kind, pattern] of places) {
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
    // In a call's arguments, a quote that is never closed must not take the JSON after it for its value.
    if (close >= 0 && !BETWEEN_JSON_STRINGS.test(line.slice(0, close)))
      return { start, end: start + close, isQuoted: true };
  }
  const [word = ''] = matchAt(BARE_VALUE, text, start) ?? [];
  const [value = ''] = stops ? word.split(new RegExp(`[${stops}]`), 1) : [word];
  return { start, end: start + value.replace(/[,;.)\]}]{1,8}$/, '').length, isQuoted: false };
}
