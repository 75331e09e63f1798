import { isKnown, UNKNOWN } from '../marks.ts';

const MAX_ALTERNATIVES = 4;

export interface Variable {
  /** One for a scalar, none if unset. */
  readonly values: readonly string[];
  /** What it holds if a branch went another way. */
  readonly alternatives?: readonly string[];
  /** As `declare` spells them: x for exported, r for read-only, l and u for case, n for naming another variable. */
  readonly flags: string;
}

/** The variables that the call has set. One that is absent is unknown, which is not the same as unset. */
export class Variables {
  readonly byName: Map<string, Variable>;

  constructor(entries: Iterable<readonly [string, Variable]> = []) {
    this.byName = new Map(entries);
  }

  get(name: string): Variable | undefined {
    return this.byName.get(this.#referent(name));
  }

  /** Assigns, and adds to the variable's flags. */
  set(name: string, values: readonly string[], added = ''): void {
    if (!isKnown(name)) this.doubt();
    const old = this.get(name)?.flags ?? '';
    const kept = old.includes('r') ? this.get(name)?.values : undefined;
    const flags = [...new Set(old + added)].join('');
    const cased = (value: string): string => (flags.includes('l') ? value.toLowerCase() : value.toUpperCase());
    this.byName.set(this.#referent(name), { values: kept ?? (/[lu]/.test(flags) ? values.map(cased) : values), flags });
  }

  unset(name: string): void {
    if (!this.get(name)?.flags.includes('r')) this.byName.set(this.#referent(name), { values: [], flags: '' });
  }

  forgetNamesIn(arithmetic: string): void {
    for (const name of arithmetic.match(/(?<![\w$])[a-z_]\w*/gi) ?? []) if (this.get(name)) this.set(name, [UNKNOWN]);
  }

  /** After code that cannot be seen, any variable may hold something else. */
  doubt(): void {
    for (const [name, variable] of this.byName) {
      if (!variable.alternatives) this.byName.set(name, { ...variable, alternatives: [UNKNOWN] });
    }
  }

  restore(saved: ReadonlyMap<string, Variable | undefined>): void {
    for (const [name, variable] of saved) {
      if (variable) this.byName.set(name, variable);
      else this.byName.delete(name);
    }
  }

  /** Takes over from branches of which one ran, it is not known which. */
  merge(branches: readonly Variables[]): void {
    for (const name of new Set(branches.flatMap((branch) => [...branch.byName.keys()]))) {
      const outcomes = branches.flatMap((branch) => branch.byName.get(name) ?? []);
      const changed = outcomes.findLast((variable) => variable !== this.byName.get(name));
      if (!changed) continue;
      const others = new Set(
        outcomes.flatMap(({ values, alternatives = [] }) => [...values.slice(0, 1), ...alternatives]),
      );
      const value = changed.values[0] ?? '';
      // A script that may leave a variable empty or unset usually tests for that, in ways that are not followed.
      if ((value !== '' && others.delete('')) || outcomes.length < branches.length) others.add(UNKNOWN);
      others.delete(value);
      if (!isKnown(value)) others.delete(UNKNOWN);
      this.byName.set(name, {
        ...changed,
        flags: changed.flags || (outcomes[0]?.flags ?? ''),
        alternatives: [...others].slice(0, MAX_ALTERNATIVES),
      });
    }
  }

  #referent(name: string): string {
    const variable = this.byName.get(name);
    return variable?.flags.includes('n') ? (variable.values[0] ?? name) : name;
  }
}
