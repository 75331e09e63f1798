import { type Budget, TOO_LARGE } from './budget.ts';
import { withoutMarks } from './marks.ts';

const MAX_LENGTH = 4 * 1024 * 1024;
const MAX_BROKEN_LENGTH = 1024 * 1024;

export type Arguments = Readonly<Record<string, unknown>>;

const MAX_FIELDS = 64;
const FIELD = /"(\w{1,32})"\s{0,64}:\s{0,64}(?=["[])/g;
const STRING = /"((?:[^"\\]+|\\u[\da-f]{4}|\\[^u])*)"?/iy;
const BETWEEN_ELEMENTS = /[[,]\s*(?=")/y;

/**
 * A call's arguments by name. Free text and a bare argv array are given under `main`. Some agents mend JSON that is cut
 * off or holds raw line breaks and then run it, so that is read too.
 */
export function readArguments(budget: Budget, raw: unknown, main: string): Arguments {
  let value = raw;
  // Models sometimes encode the JSON twice.
  for (let round = 0; round < 2 && typeof value === 'string' && /^\s*[{["]/.test(value); round++) {
    const text: string = value;
    value = text.length > MAX_LENGTH ? undefined : parseJson(budget.carry(text));
    value ??= /^\s*\{\s*"/.test(text) ? salvage(cut(budget, text, MAX_BROKEN_LENGTH)) : { [main]: text };
  }
  return typeof value === 'object' && value !== null && !Array.isArray(value)
    ? (value as Arguments)
    : { [main]: value };
}

/** The strings in an argument, each cut to the size limit. */
export function textsOf(budget: Budget, value: unknown): string[] {
  const values: readonly unknown[] = Array.isArray(value) ? value : [value];
  budget.spend(values.length);
  return values.flatMap((each) =>
    typeof each === 'string' ? [withoutMarks(budget.carry(cut(budget, each, MAX_LENGTH)))] : [],
  );
}

function cut(budget: Budget, text: string, length: number): string {
  if (text.length > length) budget.shortfall ??= TOO_LARGE;
  return text.slice(0, length);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function salvage(text: string): Arguments {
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
