import { asString, isObject, parseJson } from '../base/json.ts';
import { visible } from '../base/text.ts';
import type { WrittenFiles } from '../guard/written.ts';
import type { ToolCall } from './facts.ts';

// A flagged call as `keep_flagged` stores it, and as an approver sees it.

const JSON_ESCAPE = /\\(?:u00([2-7][\da-f])|.)/gi;
const MASK = '***';
const KEPT = { start: 2500, end: 1500 };
/** Far more than is kept, so that a credential is whole when it is masked. */
const READ = 16_384;
/** JSON can be nested too deeply to be written out again. */
const MOST_NESTED = 1000;

const SECRET_NAME = String.raw`[\w.-]{0,40}(?:passw(?:or)?d|passphrase|pass|pwd|secret|token|key|credential|auth|cookie|signature|sig|dsn)s?(?:[_.-]\w{1,20}|base|id|hash)?`;
const QUOTE = String.raw`\\{0,3}["']`;
/** A substitution is a command, which may be the very thing that was flagged. */
const VALUE = String.raw`(?!(?:${QUOTE})?(?:\$\(|\x60))(?:\\{0,3}"[^"\n]*"|'[^'\n]*'|\([^)\n]*\)|[^\s"'&;|)}]+)`;
const NAMES_SECRET = new RegExp(`^${SECRET_NAME}$`, 'i');

/** Each keeps its first group, and masks the rest. */
const CREDENTIALS = [
  /(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----).*?(?=-----END|$)/gs,
  /(:\/\/[^\s/:@]{0,256}:)(?!\d+\/)[^\s@]{1,512}(?=@)/g,
  /(:\/\/)[^\s/:@]{16,512}(?=@)/g,
  /(["'](?:authorization|cookie)["']?\s?[:=]\s?["']?(?:(?:bearer|basic|token) )?)[^"'\n]+/gi,
  /((?<!["'])\b(?:authorization|cookie)\s?[:=]\s?(?:(?:bearer|basic|token) )?)\S+/gi,
  /\b(bearer )[\w.~+/=-]{8,}/gi,
  /(hooks\.slack\.com\/services\/|\/api\/webhooks\/)[\w/-]+/g,
  new RegExp(
    String.raw`((?<![\w.-])${SECRET_NAME}(?:${QUOTE})?\]?(?:: ?\w+ (?==))?[ \t]{0,16}(?:=>|:=|[:=])[ \t]{0,16})(?!=|//)${VALUE}`,
    'gi',
  ),
  new RegExp(String.raw`((?:[\s"']--|\b(?:set|config|ENV) )${SECRET_NAME}(?:${QUOTE}, ?| ))(?!-)${VALUE}`, 'gi'),
  new RegExp(
    String.raw`(\b(?:echo|printf) (?:-n )?)${VALUE}(?= ?\|[^|\n]{0,200}(?:sudo -\w*S|--password-stdin|chpasswd))`,
    'g',
  ),
  new RegExp(String.raw`(\b(?:identified by|password) )(?=["'])${VALUE}`, 'gi'),
  /(\s(?:-u ?|--user[ =])["']?[^\s:"']{0,64}:)[^\s"']+/g,
  new RegExp(
    String.raw`(\b(?:mysql\w*|mariadb|mongo\w*|sshpass|sqlcmd|login)\b(?:[^\n;|&]|(?<=\\)\n){0,200}?\s-[pP] ?|\bredis-cli\b[^\n;|&]{0,200}? -a )(?!-)${VALUE}`,
    'g',
  ),
  // Keys that are known by their prefix, and any long run of letters and digits but a commit's id after git.
  /()\b(?:(?:[spr]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm|pypi|gsk|xai)[-_][\w-]{12,}|A[KS]IA[A-Z\d]{16}|(?:AIza|hvs\.|ya29\.)[\w-]{16,}|eyJ[\w-]{8,}\.[\w.-]+)/g,
  /()(?<![A-Za-z\d+])(?!(?<=\bgit [^\n;|&]{0,80} )[\da-f]{40}\b)(?=[A-Za-z+]{0,32}\d)[A-Za-z\d+]{32,}/g,
];

/** With credentials masked, and cut to its start and its end: either may hold what was flagged. */
export function keptCall(text: string): string {
  const isSmall = text.length <= 2 * READ && text.split(/[[{]/).length <= MOST_NESTED;
  const value = isSmall ? parseJson(text) : undefined;
  const safe = visible(isObject(value) ? JSON.stringify(value, maskMember) : masked(withoutMiddle(text, READ, READ)));
  return withoutMiddle(safe, KEPT.start, KEPT.end);
}

/** All that an approval would release, whole. Each call has its tool's name where there are several. */
export function shownCalls(calls: readonly ToolCall[], scripts: WrittenFiles): string {
  const shown = calls.map(({ name, arguments: input }) => {
    const text = parseJson(input) === undefined ? input : input.replace(JSON_ESCAPE, withoutNeedlessEscape);
    return calls.length > 1 ? `${name} ${text}` : text;
  });
  const named = scripts.map(
    ([path, text]) => `${path}, as the agent wrote it:\n${withoutMiddle(text, READ / 2, READ / 2)}`,
  );
  return visible([...shown, ...named].join('\n\n'));
}

/** `\u0072m` would hide `rm`, and Go writes `>` so by itself. */
function withoutNeedlessEscape(escaped: string, code: string | undefined): string {
  return code === undefined ? escaped : JSON.stringify(String.fromCharCode(Number.parseInt(code, 16))).slice(1, -1);
}

function maskMember(key: string, value: unknown): unknown {
  // In a list of words, an option's name is the word before its value.
  if (Array.isArray(value))
    return value.map((word, at) =>
      NAMES_SECRET.test(/^--(.*)/.exec(asString(value[at - 1]))?.[1] ?? '') ? MASK : word,
    );
  if (typeof value !== 'string') return value;
  return NAMES_SECRET.test(key) && !/^keys$/i.test(key) ? MASK : masked(value);
}

function masked(text: string): string {
  // JSON that could not be parsed still has its quotes and line breaks escaped.
  const plain = /^\s*\{\s*"/.test(text) ? text.replaceAll('\\"', '"').replaceAll('\\n', '\n') : text;
  return CREDENTIALS.reduce((rest, pattern) => rest.replace(pattern, `$1${MASK}`), plain);
}

function withoutMiddle(text: string, start: number, end: number): string {
  return text.length <= start + end ? text : `${text.slice(0, start)}\n[cut]\n${text.slice(-end)}`;
}
