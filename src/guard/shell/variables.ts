const MAX_ALTERNATIVES = 4;

export interface Variable {
  /** One for a scalar, none if unset. */
  readonly values: readonly string[];
  /** What it holds if a branch went another way. */
  readonly alternatives?: readonly string[];
  readonly exported?: boolean;
  /** Declared with `-n`: its value names another variable. */
  readonly reference?: boolean;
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

  set(name: string, values: readonly string[], exported = false): void {
    this.byName.set(this.#referent(name), { values, exported: exported || this.get(name)?.exported === true });
  }

  exportedValue(name: string): string | undefined {
    const variable = this.get(name);
    return variable?.exported ? variable.values[0] : undefined;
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
      others.delete(changed.values[0] ?? '');
      this.byName.set(name, { ...changed, alternatives: [...others].slice(0, MAX_ALTERNATIVES) });
    }
  }

  #referent(name: string): string {
    const variable = this.byName.get(name);
    return variable?.reference ? (variable.values[0] ?? name) : name;
  }
}
