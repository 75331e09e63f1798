import { isKnown, UNKNOWN } from '../marks.ts';
import type { WorkMeter } from '../meter.ts';
import { either, forEachOption, itemsOf, joined, plainOptions, textOf, type Value } from './values.ts';

/** What the built-in functions need of the script that calls them. */
export interface Caller {
  readonly meter: WorkMeter;
  call(callee: Value, args: readonly Value[]): Value;
}

/** Undefined for a call that is not modelled. A result is boxed, since it may be `undefined` itself. */
type Result = [Value] | undefined;

export function callFunction({ meter }: Caller, name: string, args: readonly Value[]): Result {
  const [first, ...rest] = args;
  if (/^(?:Promise\.(?:all|resolve)|Object\.freeze|String)$/.test(name)) return [first];
  if (name === 'JSON.stringify') return [either(plainOptions(meter, first).map((each) => JSON.stringify(each)))];
  if (!(first instanceof Map)) return name === 'Object.keys' ? [UNKNOWN] : undefined;
  meter.spend(first.size);
  if (name === 'Object.keys') return [[...first.keys()]];
  if (name === 'Object.values') return [[...first.values()]];
  if (name === 'Object.entries') return [[...first]];
  if (name !== 'Object.assign') return undefined;
  for (const source of rest) spreadInto(meter, first, source);
  return [first];
}

export function callMethod(caller: Caller, self: Value, name: string, args: readonly Value[]): Result {
  if (Array.isArray(self)) return callListMethod(caller, self, name, args);
  if (typeof self !== 'string' || !isKnown(self) || !/^(?:trim\w*|split|replace(?:All)?)$/.test(name)) return undefined;
  if (!args.every((arg) => typeof arg === 'string' && isKnown(arg))) return undefined;
  const [first = '', second = ''] = args.map(textOf);
  caller.meter.spend((self.length * (1 + second.length)) / 16);
  if (name === 'split') return [self.split(first)];
  if (name === 'replace') return [self.replace(first, () => second)];
  return [name === 'replaceAll' ? self.replaceAll(first, () => second) : self.trim()];
}

function callListMethod({ meter, call }: Caller, list: Value[], name: string, args: readonly Value[]): Result {
  const [first = ','] = args;
  if (name === 'push' || name === 'unshift') return [list[name](...args)];
  const items = itemsOf(meter, list);
  const results = (): Value[] => items.map((item, index) => call(first, [item, index, list]));
  switch (name) {
    case 'map':
    case 'forEach':
      return [results()];
    case 'flatMap':
      return [results().flat()];
    // Items that these methods would leave out are kept, so that they are judged too.
    case 'filter':
      results();
      return [items];
    case 'slice':
    case 'sort':
    case 'reverse':
      return [[...items, ...(name === 'slice' ? [] : [UNKNOWN])]];
    case 'concat':
      return [itemsOf(meter, items.concat(...args))];
    case 'entries':
      return [items.map((item, index) => [index, item])];
    case 'shift':
    case 'pop':
    case 'at':
      return [either(items)];
    case 'join':
      return [forEachOption(meter, [first], ([separator]) => joined(meter, items, textOf(separator)))];
    case 'splice':
    case 'fill':
      list.push(UNKNOWN);
  }
  return undefined;
}

export function spreadInto(meter: WorkMeter, target: Map<string, Value>, source: Value): void {
  if (source instanceof Map) {
    meter.spend(source.size);
    for (const [key, value] of source) target.set(key, value);
  } else if (source !== undefined) target.set(UNKNOWN, UNKNOWN);
}
