import { asString, isObject, parseJson } from '../base/json.ts';
import { visible } from '../base/text.ts';
import { findCredentials } from '../credentials/find.ts';
import { mayBeSecret } from '../credentials/names.ts';
import { isParsedWhole } from './shown-call.ts';

// A flagged call as `keep_flagged` stores it.

const MASK = '***';
const NOT_WHOLE = '\n[This may not be the whole call. Its JSON may give a key twice, and only the last is shown.]';
const KEPT = { start: 2500, end: 1500 };
/** Far more than is kept, so that a credential is whole when it is masked. */
const READ = 16_384;
/** JSON can be nested too deeply to be written out again. */
const MOST_NESTED = 1000;

/** Masks credentials and cuts out the middle of a long call. Both ends are kept, since either may hold what was flagged. */
export function keptCall(text: string): string {
  const isSmall = text.length <= 2 * READ && text.split(/[[{]/).length <= MOST_NESTED;
  const value = isSmall ? parseJson(text) : undefined;
  const safe = visible(isObject(value) ? JSON.stringify(value, maskMember) : masked(withoutMiddle(text, READ, READ)));
  const warning = isObject(value) && !isParsedWhole(text, value) ? NOT_WHOLE : '';
  return withoutMiddle(safe, KEPT.start, KEPT.end) + warning;
}

function maskMember(key: string, value: unknown): unknown {
  // In a list of words, an option's name is the word before its value.
  const isSecretOption = (word: unknown): boolean => asString(word).startsWith('--') && mayBeSecret(asString(word));
  if (Array.isArray(value)) return value.map((word, at) => (isSecretOption(value[at - 1]) ? MASK : word));
  if (typeof value !== 'string') return value;
  // What a tool types into a terminal is under `keys`.
  return mayBeSecret(key) && key !== 'keys' ? MASK : masked(value);
}

function masked(text: string): string {
  // JSON that could not be parsed still has its quotes and line breaks escaped.
  const plain = /^\s*\{\s*"/.test(text) ? text.replaceAll('\\"', '"').replaceAll('\\n', '\n') : text;
  const found = findCredentials(plain, { isWary: true });
  return found.reduceRight((rest, { start, end }) => rest.slice(0, start) + MASK + rest.slice(end), plain);
}

function withoutMiddle(text: string, start: number, end: number): string {
  return text.length <= start + end ? text : `${text.slice(0, start)}\n[cut]\n${text.slice(-end)}`;
}
