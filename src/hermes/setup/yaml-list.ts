// Adds to and removes from one list in someone else's YAML file. Printing a parsed document would restyle all of it,
// so the text is spliced, and the result is parsed again to prove that nothing else has changed.
import { isDeepStrictEqual } from 'node:util';
import { isMap, isNode, isPair, isScalar, isSeq, type Pair, parseDocument, type YAMLMap, type YAMLSeq } from 'yaml';
import { describeError, UserError } from '../../base/errors.ts';
import { isObject } from '../../base/json.ts';

/** A top-level key, and the key of the list under it. */
export type ListPath = readonly [string, string];
export type Item = string | Readonly<Record<string, string | number | boolean>>;
type Collection = YAMLMap | YAMLSeq;
type Span = readonly [start: number, end: number];

export class YamlFile {
  readonly text: string;
  readonly #file: string;
  readonly #root: unknown;
  readonly #value: Record<string, unknown>;

  /** Throws a `UserError` for text that Hermes could not read either. */
  constructor(text: string, file: string) {
    this.text = text;
    this.#file = file;
    const document = parseDocument(text, { merge: true, logLevel: 'error' });
    let value: unknown;
    try {
      if (document.errors[0]) throw document.errors[0];
      value = document.toJS() ?? {};
    } catch (error) {
      // The first line only: the rest quotes the file, which may hold a key.
      const problem = describeError(error).replace(/:?\n.*/s, '');
      throw new UserError(`${file} is not valid YAML (${problem}); mend it and try again`);
    }
    if (!isObject(value)) throw new UserError(`${file} does not hold "key: value" settings; mend it and try again`);
    this.#root = document.contents;
    this.#value = value;
  }

  list([section, key]: ListPath): readonly unknown[] {
    const parent = this.#value[section] ?? {};
    if (!isObject(parent)) throw new UserError(`${this.#file}: ${section} must be a mapping; mend it and try again`);
    const list = parent[key] ?? [];
    if (!Array.isArray(list))
      throw new UserError(`${this.#file}: ${section}.${key} must be a list; mend it and try again`);
    return list;
  }

  with(path: ListPath, item: Item): YamlFile {
    const expected = [...this.list(path), item];
    return this.#proven(this.#added(path, item), path, expected);
  }

  without(path: ListPath, isUnwanted: (item: unknown) => boolean): YamlFile {
    const list = this.list(path);
    const index = list.findIndex(isUnwanted);
    if (index < 0) return this;
    return this.#proven(this.#removed(path, index), path, list.toSpliced(index, 1)).without(path, isUnwanted);
  }

  #proven(text: string | undefined, path: ListPath, expected: readonly unknown[]): YamlFile {
    try {
      const next = new YamlFile(text ?? this.text, this.#file);
      if (isDeepStrictEqual([next.list(path), next.#rest(path)], [expected, this.#rest(path)])) return next;
    } catch {
      // The splice is at fault, not the file.
    }
    throw new UserError(
      `${this.#file}: ${path.join('.')} cannot be edited without changing other settings; write it out plainly, with no anchor, alias or merge`,
    );
  }

  #rest([section, key]: ListPath): unknown {
    return { ...this.#value, [section]: { ...(this.#value[section] as object), [key]: undefined } };
  }

  #added(path: ListPath, item: Item): string | undefined {
    const { text } = this;
    const newline = text.includes('\r\n') ? '\r\n' : '\n';
    const linesAt = (at: number, indent: number, keys: readonly string[], before = text.slice(0, at)): string => {
      const lines = blockLines(keys, item).map((line) => ' '.repeat(indent) + line + newline);
      return before + (/(?:^\uFEFF?|\n)$/.test(before) ? '' : newline) + lines.join('') + text.slice(at);
    };

    const pairs = pairsOn(this.#root, path);
    const keys = path.slice(pairs.length);
    const pair = pairs.at(-1);
    const node = pair ? pair.value : this.#root;
    if (isMap(node) || isSeq(node)) {
      const [start, end] = spanOf(node);
      if (!node.flow) return linesAt(this.#lineEnd(end), this.#column(start), keys);
      const last = node.items.at(-1);
      const at = last ? spanOf(last)[1] : start + 1;
      return text.slice(0, at) + (last ? ', ' : '') + flowText(keys, item) + text.slice(at);
    }
    if (node !== null && !isScalar(node)) return undefined;
    if (!pair) return linesAt(text.length, 0, keys);

    // The value is nothing, `null` or `~`.
    const [start, end] = spanOf(node ?? pair.key);
    const holder = pairs.length === 1 ? this.#root : pairs[0]?.value;
    if (isMap(holder) && holder.flow) {
      const value = keys.length > 0 ? `{${flowText(keys, item)}}` : `[${flowText(keys, item)}]`;
      return `${text.slice(0, start).trimEnd()} ${value}${text.slice(end)}`;
    }
    const at = this.#lineEnd(end);
    const before = start === end ? undefined : text.slice(0, start).replace(/ +$/, '') + text.slice(end, at);
    return linesAt(at, this.#column(spanOf(pair.key)[0]) + 2, keys, before);
  }

  #removed(path: ListPath, index: number): string | undefined {
    const [section, list] = pairsOn(this.#root, path);
    if (!section || !list || !isSeq(list.value)) return undefined;
    const sequence = list.value;
    const parent = section.value as YAMLMap;
    const isLast = sequence.items.length === 1;
    if (isLast && parent.flow) return this.#cutFromFlow(parent, parent.items.indexOf(list));
    if (sequence.flow) return this.#cutFromFlow(sequence, index);

    const [start, end] = spanOf(sequence.items[index]);
    const spans: Span[] = [[this.#lineStart(this.text.lastIndexOf('-', start - 1)), this.#lineEnd(end)]];
    // Keys that are left with nothing go too, unless a comment is on their line.
    for (const { key } of isLast ? [list, ...(parent.items.length === 1 ? [section] : [])] : []) {
      const line: Span = [this.#lineStart(spanOf(key)[0]), this.#lineEnd(spanOf(key)[1])];
      if (this.text.slice(...line).includes('#')) break;
      spans.push(line);
    }
    return spans.reduce((text, [from, to]) => text.slice(0, from) + text.slice(to), this.text);
  }

  #cutFromFlow({ items }: Collection, index: number): string {
    const [start, end] = spanOf(items[index]);
    const before = this.text.slice(0, start);
    const after = this.text.slice(end);
    const isFinal = index > 0 && index === items.length - 1 && /, *$/.test(before);
    return isFinal ? before.replace(/, *$/, '') + after : before + after.replace(/^\s*, */, '');
  }

  #lineStart(offset: number): number {
    return this.text.slice(0, offset).lastIndexOf('\n') + 1 || Number(this.text.startsWith('\uFEFF'));
  }

  /** Just past the line on which something ends at `offset`. */
  #lineEnd(offset: number): number {
    return this.text.indexOf('\n', offset - 1) + 1 || this.text.length;
  }

  #column(offset: number): number {
    return offset - this.#lineStart(offset);
  }
}

/** As far down the path as the file goes. */
function pairsOn(node: unknown, [key, ...rest]: readonly string[]): Pair[] {
  const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && item.key.value === key) : undefined;
  return pair ? [pair, ...pairsOn(pair.value, rest)] : [];
}

/** Without the comments that follow. */
function spanOf(node: unknown): Span {
  if (isPair(node)) return [spanOf(node.key)[0], spanOf(node.value ?? node.key)[1]];
  const [start = 0, end = 0] = (isNode(node) && node.range) || [];
  const last = (isMap(node) || isSeq(node)) && !node.flow ? node.items.at(-1) : undefined;
  return [start, last ? spanOf(last)[1] : end];
}

function fieldsOf(item: Item): string[] {
  if (typeof item === 'string') return [item];
  return Object.entries(item).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
}

function blockLines([key, ...rest]: readonly string[], item: Item): string[] {
  if (key === undefined) return fieldsOf(item).map((field, index) => `${index === 0 ? '-' : ' '} ${field}`);
  return [`${key}:`, ...blockLines(rest, item).map((line) => `  ${line}`)];
}

function flowText([key, ...rest]: readonly string[], item: Item): string {
  if (key === undefined) return typeof item === 'string' ? item : `{${fieldsOf(item).join(', ')}}`;
  return rest.length > 0 ? `${key}: {${flowText(rest, item)}}` : `${key}: [${flowText(rest, item)}]`;
}
