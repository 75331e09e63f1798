import { asString, asText } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { MAX_DEPTH, scanJson } from '../json/scan.ts';

/** A call whose arguments are still arriving. */
export interface Draft {
  readonly id: string;
  readonly name: string;
  arguments: string;
}

/** A name that is not a string is converted to one, as a JavaScript client would: `["bash"]` finds the tool `bash`. */
export function toolCall(id: unknown, name: unknown, input: unknown): Draft {
  return { id: asString(id), name: Array.isArray(name) ? name.join() : asText(name), arguments: argumentsText(input) };
}

/** Throws if the arguments are nested too deeply. `JSON.stringify`'s own limit differs between versions of Node. */
function argumentsText(input: unknown): string {
  const text = asText(input);
  const mayBeDeep = typeof input !== 'string' && text.length > 2 * MAX_DEPTH;
  if (mayBeDeep && scanJson(Buffer.from(text), 0, { value() {} }) === 'too deep') {
    throw new RangeError('the arguments are nested too deeply');
  }
  return text;
}

/** The calls, followed by each different call that some client could read from the same bytes. */
export function withOtherReadings(calls: readonly ToolCall[], others: readonly ToolCall[]): ToolCall[] {
  const all = calls.map((call) => ({ ...call }));
  if (others.length === 0) return all;
  const known = new Set(calls.map(meaning));
  const added = new Set<string>();
  for (const other of others) {
    const key = meaning(other);
    if (known.has(key) || added.has(other.id + key)) continue;
    added.add(other.id + key);
    all.push({ ...other });
  }
  return all;
}

/** A key that is equal for calls that differ only in id, or in how their JSON is spaced and escaped. */
function meaning(call: ToolCall): string {
  try {
    return JSON.stringify([call.name, JSON.parse(call.arguments || '{}')]);
  } catch {
    return JSON.stringify([call.name, null, call.arguments]);
  }
}
