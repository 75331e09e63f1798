import type { WorkMeter } from '../meter.ts';

/** A treap: sorted by key, and balanced by a random rank that has no bearing on any answer. */
interface Node<Value> {
  readonly key: string;
  readonly value: Value;
  readonly rank: number;
  readonly left: Tree<Value>;
  readonly right: Tree<Value>;
}

type Tree<Value> = Node<Value> | undefined;

interface Change {
  readonly key: string;
  readonly earlier: Change | undefined;
}

/**
 * A map that costs nothing to copy, and knows what changed since. Every branch and subshell starts from a copy of the
 * variables and files, so with plain maps a script's cost would grow with the square of its length.
 */
export class Table<Value> {
  readonly #meter: WorkMeter;
  #tree: Tree<Value>;
  #changes: Change | undefined;

  constructor(meter: WorkMeter) {
    this.#meter = meter;
  }

  copy(): Table<Value> {
    const copy = new Table<Value>(this.#meter);
    copy.#tree = this.#tree;
    copy.#changes = this.#changes;
    return copy;
  }

  get(key: string): Value | undefined {
    let node = this.#tree;
    while (node && node.key !== key) node = key < node.key ? node.left : node.right;
    return node?.value;
  }

  has(key: string): boolean {
    return this.get(key) !== undefined;
  }

  /** `undefined` removes the entry. */
  set(key: string, value: Value | undefined): void {
    if (this.get(key) === value) return;
    const [before, rest] = split(this.#tree, key);
    const entry =
      value === undefined ? undefined : { key, value, rank: Math.random(), left: undefined, right: undefined };
    this.#tree = join(join(before, entry), split(rest, `${key}\0`)[1]);
    this.#changes = { key, earlier: this.#changes };
  }

  startingWith(prefix: string): [string, Value][] {
    const entries: [string, Value][] = [];
    const visit = (node: Tree<Value>): void => {
      if (!node) return;
      const matches = node.key.startsWith(prefix);
      if (node.key > prefix) visit(node.left);
      if (matches) entries.push([node.key, node.value]);
      if (matches || node.key < prefix) visit(node.right);
    };
    visit(this.#tree);
    this.#meter.spend(entries.length * 2);
    return entries;
  }

  /** The keys that were set in any of these tables since it was copied from this one. */
  changedIn(copies: readonly Table<Value>[]): Set<string> {
    const keys = new Set<string>();
    for (const copy of copies) {
      for (let change = copy.#changes; change && change !== this.#changes; change = change.earlier) {
        this.#meter.spend(2);
        keys.add(change.key);
      }
    }
    return keys;
  }
}

/** The entries before the key, and the rest. */
function split<Value>(tree: Tree<Value>, key: string): [Tree<Value>, Tree<Value>] {
  if (!tree) return [undefined, undefined];
  const [before, rest] = split(tree.key < key ? tree.right : tree.left, key);
  return tree.key < key ? [{ ...tree, right: before }, rest] : [before, { ...tree, left: rest }];
}

function join<Value>(before: Tree<Value>, after: Tree<Value>): Tree<Value> {
  if (!before || !after) return before ?? after;
  return before.rank > after.rank
    ? { ...before, right: join(before.right, after) }
    : { ...after, left: join(before, after.left) };
}
