import { asString, type Json } from '../../base/json.ts';

const STEP = /\.([^.[\]]+)|\[(\d+)\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]/gy;
const MOST_STEPS = 32;

/**
 * Vertex AI can stream a call's arguments as pieces, such as `{jsonPath: "$.files[0].name", stringValue: "a"}`.
 * The strings of one path are joined. False if the piece has no place in the arguments.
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

/** None if the path is not a plain one. */
function keysOf(path: string): (string | number)[] {
  const steps = [...path.slice('$'.length).matchAll(STEP)];
  if (steps.length > MOST_STEPS || `$${steps.map(([step]) => step).join('')}` !== path) return [];
  return steps.map(([, name, index, single, double]) => name ?? single ?? double ?? Number(index));
}
