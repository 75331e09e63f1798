/** Whether a space-separated list holds the word. Lists are strings so that a table of programs stays readable. */
export function among(word: string | undefined, list: string): boolean {
  if (!word || word.includes(' ')) return false;
  for (let at = list.indexOf(word); at >= 0; at = list.indexOf(word, at + 1)) {
    if ((list[at - 1] ?? ' ') === ' ' && (list[at + word.length] ?? ' ') === ' ') return true;
  }
  return false;
}

export interface Option {
  readonly name: string;
  readonly value: string | undefined;
}

/** A command line read as getopt would: clusters, attached values, abbreviations, `--no-` forms and `--`. */
export class Options {
  readonly given: Option[] = [];
  readonly operands: string[] = [];
  /** How many operands came before `--`, if it was there. */
  readonly beforeDashes: number | undefined;
  readonly #valued: string;

  /** `valued` lists the options that take a value. With `leading`, the first operand ends the options. */
  constructor(args: readonly string[], valued = '', placement: 'anywhere' | 'leading' = 'anywhere') {
    this.#valued = valued;
    let index = 0;
    const next = (): string | undefined => args[index++];
    for (let arg = next(); arg !== undefined; arg = next()) {
      if (arg === '--') {
        this.beforeDashes = this.operands.length;
        break;
      }
      if (arg.length > 1 && arg.startsWith('-')) {
        this.#read(arg, next);
        continue;
      }
      this.operands.push(arg);
      if (placement === 'leading') break;
    }
    this.operands.push(...args.slice(index));
  }

  get asksForHelp(): boolean {
    return this.given.some(({ name }) => name === '--help' || name === '--version');
  }

  has(names: string): boolean {
    const last = this.given.findLast(({ name }) => this.#is(name, names) || among(name.replace('--no-', '--'), names));
    return last !== undefined && this.#is(last.name, names);
  }

  values(names: string): string[] {
    return this.given.flatMap(({ name, value }) => (value !== undefined && this.#is(name, names) ? [value] : []));
  }

  value(names: string): string | undefined {
    return this.values(names).at(-1);
  }

  #is(name: string, names: string): boolean {
    if (among(name, names)) return true;
    return name.startsWith('--') && name.length > 2 && !among(name, this.#valued) && names.includes(name);
  }

  /** An abbreviation that ends at a whole word, such as `--head` or `--checkpoint`, may be a separate option. */
  #takesValue(name: string): boolean {
    const at = name.length >= 5 && name !== '--head' ? this.#valued.indexOf(name) : -1;
    return among(name, this.#valued) || (at >= 0 && this.#valued[at + name.length] !== '-');
  }

  #read(arg: string, next: () => string | undefined): void {
    if (arg.startsWith('--') || among(arg, this.#valued)) {
      const [name, attached] = splitAt(arg, '=');
      this.given.push({ name, value: attached ?? (this.#takesValue(name) ? next() : undefined) });
      return;
    }
    // No program has more single-letter options than this, and a longer cluster is not worth reading.
    for (let at = 1; at < Math.min(arg.length, 24); at++) {
      const name = `-${arg[at]}`;
      const valued = among(name, this.#valued);
      this.given.push({ name, value: valued ? arg.slice(at + 1) || next() : undefined });
      if (valued) return;
    }
  }
}

/** Splits at the first separator only. */
export function splitAt(text: string, separator: string): [string, string | undefined] {
  const at = text.indexOf(separator);
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + separator.length)];
}
