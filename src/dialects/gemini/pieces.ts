import { asString, type Json } from '../../base/json.ts';

const STEP = /\.([^.[\]]+)|\[(\d+)\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]/gy;
const MOST_STEPS = 32;

/**
 * Adds one piece of a call's arguments, as Vertex AI streams them: `{jsonPath: "$.files[0].name", stringValue: "a"}`.
 * Strings with the same path are joined. Returns false if the path does not fit the arguments.
 */
export function addPiece(args: unknown, { jsonpath, stringvalue, numbervalue, boolvalue }: Json): boolean {
  const keys = keysOf(asString(jsonpath));
  let holder = args;
  for (const [depth, key] of keys.entries()) {
    if (typeof holder !== 'object' || holder === null || key === '__proto__') return false;
    if (Array.isArray(holder) && (typeof key !== 'number' || key > holder.length)) return false;
    const members = holder as Record<string | number, unknown>;
    const before = Object.hasOwn(members, key) ? members[key] : undefined;
    const next = keys[depth + 1];
    if (next !== undefined) members[key] = before ?? (typeof next === 'number' ? [] : {});
    else if (typeof stringvalue === 'string') members[key] = asString(before) + stringvalue;
    else members[key] = numbervalue ?? boolvalue ?? before ?? null;
    holder = members[key];
  }
  return keys.length > 0;
}

/** The keys of a JSON path. The list is empty if the path is not a simple one. */
function keysOf(path: string): (string | number)[] {
  const steps = [...path.slice('$'.length).matchAll(STEP)];
  if (steps.length > MOST_STEPS || `$${steps.map(([step]) => step).join('')}` !== path) return [];
  return steps.map(([, name, index, single, double]) => name ?? single ?? double ?? Number(index));
}
