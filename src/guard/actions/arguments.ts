import { isObject, type Json, parseJson } from '../../base/json.ts';
import { UNKNOWN, withoutMarks } from '../marks.ts';

const MAX_LENGTH = 4 * 1024 * 1024;
const MAX_BROKEN_LENGTH = 1024 * 1024;
const MAX_ITEMS = 4096;

const MAX_FIELDS = 64;
const FIELD = /"(\w{1,32})"\s{0,64}:\s{0,64}(?=["[])/g;
const STRING = /"((?:[^"\\]+|\\u[\da-f]{4}|\\[^u])*)"?/iy;
const BETWEEN_ELEMENTS = /[[,]\s*(?=")/y;

export interface Field {
  readonly name: string;
  /** The name in lower case and without `_` or `-`, which is how `KEY` matches it. */
  readonly key: string;
  readonly value: unknown;
}

/** A call's arguments. Truncated or malformed JSON is read too, because some agents repair it and then run the call. */
export class Arguments {
  readonly fields: readonly Field[];
  /** Free text or a list, given with no name. */
  readonly bare: unknown;
  /** Whether something exceeded a size limit and was left unread. */
  isCut = false;
  readonly #fromScript: boolean;

  constructor(raw: unknown, fromScript: boolean) {
    this.#fromScript = fromScript;
    const value = this.#decode(raw);
    this.fields = this.fieldsOf(value);
    this.bare = isObject(value) ? value[''] : value;
  }

  fieldsOf(value: unknown): Field[] {
    return this.items(isObject(value) ? Object.keys(value) : []).map((name) => ({
      name,
      key: name.slice(0, 64).toLowerCase().replace(/[_-]/g, ''),
      value: (value as Json)[name],
    }));
  }

  /** The non-empty values of all the fields whose key matches. */
  all(key: RegExp, fields = this.fields): unknown[] {
    return fields.filter((field) => key.test(field.key) && isGiven(field.value)).map((field) => field.value);
  }

  /** The strings in a value, or in a list of them. */
  texts(value: unknown): string[] {
    return this.items(Array.isArray(value) ? value.flat() : [value]).flatMap((each) =>
      typeof each === 'string' ? [this.#unmarked(this.#cut(each, MAX_LENGTH))] : [],
    );
  }

  text(key: RegExp, fields = this.fields): string | undefined {
    return this.texts(this.all(key, fields))[0];
  }

  items<T>(list: readonly T[]): readonly T[] {
    this.isCut ||= list.length > MAX_ITEMS;
    return list.slice(0, MAX_ITEMS);
  }

  #decode(raw: unknown): unknown {
    let value = raw;
    // Models sometimes encode the JSON twice.
    for (let round = 0; round < 2 && typeof value === 'string' && /^\s*[{["]/.test(value); round++) {
      const text: string = value;
      value = text.length > MAX_LENGTH ? undefined : parseJson(text);
      if (value === undefined) return /^\s*\{\s*"/.test(text) ? salvage(this.#cut(text, MAX_BROKEN_LENGTH)) : text;
    }
    return value;
  }

  #cut(text: string, length: number): string {
    this.isCut ||= text.length > length;
    return text.slice(0, length);
  }

  #unmarked(text: string): string {
    return this.#fromScript ? text.split(UNKNOWN).map(withoutMarks).join(UNKNOWN) : withoutMarks(text);
  }
}

/** Models fill unused parameters with null or an empty string. */
function isGiven(value: unknown): boolean {
  return typeof value === 'string' ? value !== '' : typeof value === 'object' && value !== null;
}

function salvage(text: string): Json {
  const fields = new Map<string, unknown>();
  let at = 0;
  const next = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    if (match) at = pattern.lastIndex;
    return match;
  };
  const string = (): unknown => decode(next(STRING)?.[1] ?? '');
  for (let count = 0, field = next(FIELD); field && count < MAX_FIELDS; count++, field = next(FIELD)) {
    const elements: unknown[] = [];
    while (elements.length < MAX_FIELDS && next(BETWEEN_ELEMENTS)) elements.push(string());
    fields.set(field[1] ?? '', text[at] === '"' && elements.length === 0 ? string() : elements);
  }
  return Object.fromEntries(fields);
}

function decode(body: string): unknown {
  const mended = body
    .replace(/(\\["\\/bfnrtu])|(\\)/g, '$1$2$2')
    .replaceAll('\n', '\\n')
    .replace(/\p{Cc}/gu, ' ');
  return parseJson(`"${mended}"`);
}
