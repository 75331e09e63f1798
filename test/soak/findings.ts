const EXAMPLES_SHOWN = 5;

/** What each check was tried on, and where it failed. */
export class Findings {
  readonly #checks = new Map<string, { tried: number; failures: string[] }>();

  /** A check that is named here and never tried has failed. */
  constructor(checks: readonly string[]) {
    for (const name of checks) this.#checks.set(name, { tried: 0, failures: [] });
  }

  check(name: string, holds: boolean, detail: () => string): void {
    const check = this.#checks.get(name);
    if (!check) throw new Error(`no check is named "${name}"`);
    check.tried++;
    if (!holds) check.failures.push(check.failures.length < EXAMPLES_SHOWN ? detail() : '');
  }

  /** Prints every check, and tells whether all held. */
  report(): boolean {
    let allHeld = true;
    for (const [name, { tried, failures }] of this.#checks) {
      const held = tried > 0 && failures.length === 0;
      allHeld &&= held;
      console.log(`${held ? 'ok  ' : 'FAIL'}  ${name}: ${tried - failures.length} of ${tried}`);
      for (const failure of failures.slice(0, EXAMPLES_SHOWN)) console.log(`        ${failure}`);
    }
    return allHeld;
  }
}
