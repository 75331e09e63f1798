import { isKnown, UNKNOWN } from '../marks.ts';
import type { WorkMeter } from '../meter.ts';
import { Table } from './table.ts';

const MAX_ALTERNATIVES = 4;

export interface Variable {
  /** One for a scalar, none if unset. */
  readonly values: readonly string[];
  /** The values that the variable may have if another branch was taken. */
  readonly alternatives?: readonly string[];
  /** As `declare` spells them: x for exported, r for read-only, l and u for case, n for naming another variable. */
  readonly flags: string;
}

/** The variables that the call has set. An absent variable is unknown, which is not the same as unset. */
export class Variables {
  #all: Table<Variable>;
  #exported: Table<Variable>;
  /** The variables as `markUncertain` last left them. */
  #lastMarked: Table<Variable>;
  readonly #meter: WorkMeter;

  constructor(meter: WorkMeter) {
    this.#meter = meter;
    this.#all = new Table(meter);
    this.#exported = new Table(meter);
    this.#lastMarked = new Table(meter);
  }

  copy(): Variables {
    const copy = this.inherited();
    copy.#all = this.#all.copy();
    copy.#lastMarked = this.#lastMarked;
    return copy;
  }

  /** What a new process starts with. */
  inherited(): Variables {
    const copy = new Variables(this.#meter);
    copy.#all = this.#exported.copy();
    copy.#exported = this.#exported.copy();
    return copy;
  }

  /** The variable itself, even if it only names another. */
  own(name: string): Variable | undefined {
    return this.#all.get(name);
  }

  /** Replaces a variable, flags and all. With none, it is unknown again. */
  put(name: string, variable: Variable | undefined): void {
    this.#all.set(name, variable);
    this.#exported.set(name, variable?.flags.includes('x') ? variable : undefined);
  }

  namesStartingWith(prefix: string): string[] {
    return this.#all.startingWith(prefix).map(([name]) => name);
  }

  get(name: string): Variable | undefined {
    return this.own(this.#referent(name));
  }

  /** Assigns, and adds to the variable's flags. */
  set(name: string, values: readonly string[], added = ''): void {
    if (!isKnown(name)) this.markUncertain();
    const old = this.get(name)?.flags ?? '';
    const kept = old.includes('r') ? this.get(name)?.values : undefined;
    const flags = [...new Set(old + added)].join('');
    const cased = (value: string): string => (flags.includes('l') ? value.toLowerCase() : value.toUpperCase());
    this.put(this.#referent(name), { values: kept ?? (/[lu]/.test(flags) ? values.map(cased) : values), flags });
  }

  unset(name: string): void {
    if (!this.get(name)?.flags.includes('r')) this.put(this.#referent(name), { values: [], flags: '' });
  }

  forgetNamesIn(arithmetic: string): void {
    for (const name of arithmetic.match(/(?<![\w$])[a-z_]\w*/gi) ?? []) if (this.get(name)) this.set(name, [UNKNOWN]);
  }

  /** Marks every variable as possibly changed, after code that the guard cannot see. */
  markUncertain(): void {
    for (const name of this.#lastMarked.changedIn([this.#all])) {
      const variable = this.own(name);
      if (variable && !variable.alternatives) this.put(name, { ...variable, alternatives: [UNKNOWN] });
    }
    this.#lastMarked = this.#all.copy();
  }

  restore(saved: ReadonlyMap<string, Variable | undefined>): void {
    for (const [name, variable] of saved) this.put(name, variable);
  }

  /** Merges the variables of several branches, when it is unknown which of them ran. */
  merge(branches: readonly Variables[]): void {
    for (const name of this.#all.changedIn(branches.map((branch) => branch.#all))) {
      const outcomes = branches.flatMap((branch) => branch.own(name) ?? []);
      const changed = outcomes.findLast((variable) => variable !== this.own(name));
      if (!changed) continue;
      const others = new Set(
        outcomes.flatMap(({ values, alternatives = [] }) => [...values.slice(0, 1), ...alternatives]),
      );
      const value = changed.values[0] ?? '';
      // A script that may leave a variable empty or unset usually tests for that, in ways that are not followed.
      if ((value !== '' && others.delete('')) || outcomes.length < branches.length) others.add(UNKNOWN);
      others.delete(value);
      if (!isKnown(value)) others.delete(UNKNOWN);
      this.put(name, {
        ...changed,
        flags: changed.flags || (outcomes[0]?.flags ?? ''),
        alternatives: [...others].slice(0, MAX_ALTERNATIVES),
      });
    }
  }

  #referent(name: string): string {
    const variable = this.own(name);
    return variable?.flags.includes('n') ? (variable.values[0] ?? name) : name;
  }
}
