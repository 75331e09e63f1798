// Adds to and removes from one list in Hermes's YAML file. Comments stay, but spacing may change.
// The result is parsed again, to prove that no other setting has changed.
import { isDeepStrictEqual } from 'node:util';
import { type Document, isCollection, isScalar, parseDocument } from 'yaml';
import { describeError, UserError } from '../../base/errors.ts';
import { isObject } from '../../base/json.ts';

/** A top-level key, and the key of the list under it. */
export type ListPath = readonly [string, string];
export type Item = string | Readonly<Record<string, string | number | boolean>>;

/** Reads every value as text, so that `0644`, `yes` and long numbers are written back as they were spelled. */
const AS_SPELLED = { schema: 'failsafe', logLevel: 'error' } as const;

export class YamlFile {
  readonly text: string;
  readonly #file: string;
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
      throw new UserError(`${file} is not valid YAML (${problem}); fix it and try again`);
    }
    if (!isObject(value)) throw new UserError(`${file} does not hold "key: value" settings; fix it and try again`);
    this.#value = value;
  }

  list([section, key]: ListPath): readonly unknown[] {
    const parent = this.#value[section] ?? {};
    if (!isObject(parent)) throw new UserError(`${this.#file}: ${section} must be a mapping; fix it and try again`);
    const list = parent[key] ?? [];
    if (!Array.isArray(list))
      throw new UserError(`${this.#file}: ${section}.${key} must be a list; fix it and try again`);
    return list;
  }

  with(path: ListPath, item: Item): YamlFile {
    return this.#edited(path, [...this.list(path), item], (document) => {
      if (!isCollection(document.contents)) document.contents = document.createNode({});
      ensureCollection(document, path.slice(0, 1), {});
      ensureCollection(document, path, []);
      document.addIn(path, document.createNode(typeof item === 'string' ? item : spelledOut(item)));
    });
  }

  without(path: ListPath, isUnwanted: (item: unknown) => boolean): YamlFile {
    const list = this.list(path);
    const index = list.findIndex(isUnwanted);
    if (index < 0) return this;
    const shorter = this.#edited(path, list.toSpliced(index, 1), (document) => {
      document.deleteIn([...path, index]);
      dropIfEmpty(document, path);
      dropIfEmpty(document, path.slice(0, 1));
    });
    return shorter.without(path, isUnwanted);
  }

  #edited(path: ListPath, expected: readonly unknown[], edit: (document: Document) => void): YamlFile {
    try {
      const document: Document = parseDocument(this.text, AS_SPELLED);
      edit(document);
      const text = document.toString({ lineWidth: 0, flowCollectionPadding: false });
      const next = new YamlFile(this.text.includes('\r\n') ? text.replace(/\r?\n/g, '\r\n') : text, this.#file);
      if (isDeepStrictEqual([next.list(path), next.#rest(path)], [expected, this.#rest(path)])) return next;
    } catch {
      // The list is reached through an alias, which the error below explains.
    }
    throw new UserError(
      `${this.#file}: ${path.join('.')} cannot be edited without changing other settings; write it out plainly, with no anchor, alias or merge`,
    );
  }

  #rest([section, key]: ListPath): unknown {
    return { ...this.#value, [section]: { ...(this.#value[section] as object), [key]: undefined } };
  }
}

/** Puts `empty` in place of a key that is missing or null, and keeps that line's comment. */
function ensureCollection(document: Document, path: readonly string[], empty: object): void {
  const old = document.getIn(path, true);
  if (old !== undefined && !isScalar(old)) return;
  document.setIn(path, Object.assign(document.createNode(empty), { commentBefore: old?.comment }));
}

/** Removes a key whose list or mapping is empty, unless a comment would be lost with it. */
function dropIfEmpty(document: Document, path: readonly string[]): void {
  const value = document.getIn(path, true);
  if (!isCollection(value) || value.items.length > 0) return;
  const shorter = document.clone();
  shorter.deleteIn(path);
  if (countCommentMarks(shorter) === countCommentMarks(document)) document.deleteIn(path);
}

function countCommentMarks(document: Document): number {
  return document.toString().split('#').length - 1;
}

function spelledOut(item: object): Record<string, string> {
  return Object.fromEntries(Object.entries(item).map(([key, value]) => [key, String(value)]));
}
