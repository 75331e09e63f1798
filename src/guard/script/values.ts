import { isKnown, UNKNOWN } from '../marks.ts';
import type { WorkMeter } from '../meter.ts';

const MAX_OPTIONS = 64;

/** A value in a script. What cannot be known is the string `UNKNOWN`, so it survives being joined to other text. */
export type Value = string | number | boolean | null | undefined | Value[] | Fields | Global | Closure | Either;
export type Fields = Map<string, Value>;
export type Closure = (args: readonly Value[]) => Value;

/** Something that the script did not define, by its dotted name: `Promise.all`, `tools.exec_command`. */
export class Global {
  readonly path: string;

  constructor(path: string) {
    this.path = path.slice(0, 256).replace(/^globalThis\./, '');
  }
}

/** One of several values, as after an `if`. */
class Either {
  readonly options: readonly Value[];

  constructor(options: readonly Value[]) {
    this.options = options;
  }
}

export function optionsOf(value: Value): readonly Value[] {
  return value instanceof Either ? value.options : [value];
}

export function either(values: readonly Value[]): Value {
  const options = [...new Set(values.flatMap(optionsOf))];
  if (options.length > MAX_OPTIONS) options.splice(MAX_OPTIONS, options.length, UNKNOWN);
  return options.length > 1 ? new Either(options) : options[0];
}

/** Every way to take one item from each list. */
function combinations<T>(meter: WorkMeter, lists: readonly (readonly T[])[]): T[][] {
  let rows: T[][] = [[]];
  for (const list of lists) {
    meter.spend(rows.length * list.length * (list.length > 1 ? lists.length : 1));
    if (list.length === 1) for (const row of rows) row.push(list[0] as T);
    else rows = rows.flatMap((row) => list.map((item) => [...row, item]));
  }
  return rows;
}

/** Calls `work` for each combination of the values' options, and returns all the possible results. */
export function forEachOption(meter: WorkMeter, values: readonly Value[], work: (values: Value[]) => Value): Value {
  return either(combinations(meter, values.map(optionsOf)).map(work));
}

export function textOf(value: Value): string {
  return value !== null && (typeof value === 'object' || typeof value === 'function') ? UNKNOWN : String(value);
}

export function joined(meter: WorkMeter, parts: readonly Value[], separator = ''): Value {
  return forEachOption(meter, parts, (each) => {
    const texts = each.map(textOf);
    meter.spend(texts.reduce((length, text) => length + text.length + separator.length, 0) / 16);
    return texts.join(separator);
  });
}

/** Every plain JSON value that `value` may be. */
export function plainOptions(meter: WorkMeter, value: Value): unknown[] {
  const rowsOf = (items: Iterable<Value>): unknown[][] =>
    meter.nested(() =>
      combinations(
        meter,
        [...items].map((item) => plainOptions(meter, item)),
      ),
    );
  return optionsOf(value).flatMap((each): unknown[] => {
    if (Array.isArray(each)) return rowsOf(each);
    if (each instanceof Map) {
      return rowsOf(each.values()).map((row) => Object.fromEntries([...each.keys()].map((key, at) => [key, row[at]])));
    }
    if (typeof each === 'string') meter.spend(each.length / 16);
    return [each instanceof Global || typeof each === 'function' ? UNKNOWN : each];
  });
}

/** The items that a loop over the value would visit. */
export function itemsOf(meter: WorkMeter, value: Value): Value[] {
  const items = optionsOf(value).flatMap((each) => (Array.isArray(each) ? each : [UNKNOWN]));
  meter.spend(items.length);
  return items;
}

export function memberOf(meter: WorkMeter, owner: Value, name: Value): Value {
  return forEachOption(meter, [owner, name], ([value, key]) => {
    const text = textOf(key);
    if (value instanceof Global) return new Global(`${value.path}.${text}`);
    if (!Array.isArray(value) && !(value instanceof Map)) return UNKNOWN;
    if (!isKnown(text)) return either(itemsOf(meter, [...value.values()]));
    if (Array.isArray(value)) return elementOf(value, text);
    return value.has(UNKNOWN) ? either([value.get(text), value.get(UNKNOWN)]) : value.get(text);
  });
}

/** If part of the list is unknown, the indexes may have shifted, so the element may be unknown too. */
function elementOf(list: readonly Value[], key: string): Value {
  if (!/^\d+$/.test(key)) return UNKNOWN;
  return list.includes(UNKNOWN) ? either([list[Number(key)], UNKNOWN]) : list[Number(key)];
}
