/** A JSON object from the wire. Nothing is known of its members, so each is read through one of these functions. */
export type Json = Readonly<Record<string, unknown>>;

const NOTHING: Json = Object.freeze({});

export function isObject(value: unknown): value is Json {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function isAbsent(value: unknown): value is null | undefined {
  return value === undefined || value === null;
}

export function asObject(value: unknown): Json {
  return isObject(value) ? value : NOTHING;
}

export function asList(value: unknown): readonly unknown[] {
  return Array.isArray(value) ? value : [];
}

export function asString(value: unknown): string {
  return typeof value === 'string' ? value : '';
}

export function asCount(value: unknown): number | undefined {
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) : undefined;
}

/** A string as it is, anything else as JSON. */
export function asText(value: unknown): string {
  if (isAbsent(value)) return '';
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Undefined if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Undefined for anything but a JSON object. Editors may put a byte-order mark before it. */
export function parseObject(text: string): Json | undefined {
  const value = parseJson(text.replace(/^\uFEFF/, ''));
  return isObject(value) ? value : undefined;
}

/** Folds a key's case as Go's JSON decoder does, which also reads the Kelvin sign as `k` and the long s as `s`. */
export function foldKey(key: string): string {
  const lower = key.toLowerCase();
  return lower.includes('ſ') ? lower.replaceAll('ſ', 's') : lower;
}

/** Reads an object as a Go server would: keys are case-insensitive, and the last duplicate wins. */
export function asFields(value: unknown): Json {
  const object = asObject(value);
  if (Object.keys(object).every((key) => key === foldKey(key))) return object;
  return Object.fromEntries(Object.entries(object).map(([key, member]) => [foldKey(key), member]));
}

/** The text of a message's content, which is a string or a list of parts. */
export function contentText(content: unknown, separator = ''): string {
  if (!Array.isArray(content)) return asString(content);
  return content
    .map((part) => (typeof part === 'string' ? part : asString(asFields(part).text)))
    .filter((text) => text !== '')
    .join(separator);
}
