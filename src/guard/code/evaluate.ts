import { derivedFrom, isWhollyUnknown, UNKNOWN } from '../marks.ts';
import { among } from '../options.ts';
import type { Shell } from '../shell/shell.ts';
import { callFunction, named, subscript, type Term } from './library.ts';
import { type Language, type Token, tokenise } from './tokens.ts';

/** Matches an endless loop that only forks. It is tested against the code's identifiers, joined without spaces. */
const ENDLESS_FORK = /(?:while(?:True|true|1)|loop)(?:os)?fork$|forkwhile(?:fork|true|1)$/;
const CLOSERS: Readonly<Record<string, string>> = { '(': ')', '[': ']', '{': '}' };

interface CodeOptions {
  /** Variables that have a value from the start. */
  readonly given?: Readonly<Record<string, string>>;
  /** Called for every call in the code, with the function's dotted name. */
  readonly onCall?: (callee: string, args: readonly Term[]) => void;
}

/** Follows the library calls in a piece of code whose arguments are literals, or variables that hold them. */
export function runCode(
  shell: Shell,
  language: Language,
  code: string,
  { given = {}, onCall }: CodeOptions = {},
): void {
  shell.machine.meter.attempt(() => {
    const tokens = tokenise(shell.machine.meter, language, code);
    const outline = code.includes('fork') ? tokens.map(({ kind, text }) => (kind === 'name' ? text : '')).join('') : '';
    if (ENDLESS_FORK.test(outline)) shell.machine.record({ kind: 'endless-spawn' });
    const reader = new CodeReader(shell, language, tokens, onCall);
    for (const [name, text] of Object.entries(given)) reader.variables.set(name, { text });
    reader.sequence(undefined);
  });
}

/** Reads expressions from left to right and skips everything else. Control flow is ignored, so every call counts. */
class CodeReader {
  readonly variables = new Map<string, Term>();
  readonly #shell: Shell;
  readonly #language: Language;
  readonly #tokens: readonly Token[];
  readonly #onCall: CodeOptions['onCall'];
  #at = 0;

  constructor(shell: Shell, language: Language, tokens: readonly Token[], onCall: CodeOptions['onCall']) {
    this.#shell = shell;
    this.#language = language;
    this.#tokens = tokens;
    this.#onCall = onCall;
  }

  /** The expressions up to a closing bracket, or to the end. */
  sequence(closer: string | undefined): Term[] {
    const terms: Term[] = [];
    for (let token = this.#peek(); token; token = this.#peek()) {
      if (token.kind === 'symbol' && !CLOSERS[token.text]) {
        this.#at++;
        if (closer && among(token.text, ') ] }')) break;
        if (isWhollyUnknown(token.text) && /^[\n;]$/.test(this.#peek(-2)?.text ?? ';')) {
          this.#shell.machine.recordFlow('execute', token.text);
        }
      } else if (!this.#declaration()) terms.push(this.#entry(closer));
    }
    return terms;
  }

  #peek(ahead = 0): Token | undefined {
    return this.#tokens[this.#at + ahead];
  }

  #take(text: string): boolean {
    const token = this.#peek();
    if (token?.text !== text || (token.kind !== 'symbol' && token.kind !== 'name')) return false;
    this.#at++;
    return true;
  }

  #name(): string {
    return this.#peek()?.kind === 'name' ? (this.#tokens[this.#at++]?.text ?? '') : '';
  }

  /** Reads an import, a loop variable or the name of a new function. Returns false if there is none here. */
  #declaration(): boolean {
    if (this.#peek(1)?.text === 'from' && this.#peek(2)?.kind === 'string' && this.#peek()?.kind === 'name') {
      this.variables.set(this.#name(), named(this.#shell, this.#peek(1)?.text ?? ''));
    } else if (this.#language === 'python' && this.#take('from')) {
      let module = this.#name();
      while (this.#take('.')) module += `.${this.#name()}`;
      if (!this.#take('import')) return true;
      do {
        const name = this.#name();
        this.variables.set(this.#take('as') ? this.#name() : name, named(this.#shell, `${module}.${name}`));
      } while (this.#take(','));
    } else if (this.#take('for') || this.#take('def') || this.#take('function')) {
      this.variables.set(this.#name(), { text: UNKNOWN });
    } else return false;
    return true;
  }

  /** An expression, which may be assigned to a variable or given under a key. */
  #entry(closer: string | undefined): Term {
    const [first, second] = [this.#peek(), this.#peek(1)];
    const operator = first?.kind !== 'symbol' && second?.kind === 'symbol' ? second.text : '';
    if (first && (operator === ':' ? closer === '}' : operator === '=' || operator === '+=')) {
      this.#at += 2;
      const value = this.#expression();
      if (operator === ':' || closer === ')') return { ...value, key: first.text };
      const before = this.variables.get(first.text)?.text ?? UNKNOWN;
      this.variables.set(first.text, operator === '=' ? value : { text: before + value.text });
      return value;
    }
    const term = this.#expression();
    if (this.#take('as')) this.variables.set(this.#name(), term);
    return term;
  }

  #expression(): Term {
    const { meter } = this.#shell.machine;
    let term = this.#chain();
    for (;;) {
      if (this.#take('+') || this.#peek()?.kind === 'string') {
        const right = this.#chain();
        const items = term.items && [...term.items, ...(right.items ?? [right])];
        meter.spend((items?.length ?? 0) / 8);
        term = { text: meter.payFor(term.text + right.text), items };
      } else if (this.#take('/')) term = { name: term.name, text: meter.payFor(`${term.text}/${this.#chain().text}`) };
      else if (this.#take('%')) term = { text: derivedFrom(meter.payFor(term.text + this.#chain().text)) };
      else return term;
    }
  }

  /** A value, with the members, calls and subscripts that follow it. */
  #chain(): Term {
    const shell = this.#shell;
    let term = this.#primary();
    for (;;) {
      shell.machine.meter.spend(0.5 + term.text.length / 512);
      if (this.#take('.')) term = named(shell, `${term.name?.slice(-64) ?? '?'}.${this.#name()}`, term);
      else if (this.#take('(')) term = this.#call(term, this.#group(')'));
      else if (this.#take('[')) term = subscript(shell, term, this.#group(']')[0]?.text ?? '');
      // Perl and Ruby need no brackets.
      else if (this.#language === 'other' && term.name && this.#peek()?.kind === 'string') {
        const args = [this.#primary()];
        while (this.#take(',')) args.push(this.#primary());
        term = this.#call(term, args);
      } else return term;
    }
  }

  #call(callee: Term, args: readonly Term[]): Term {
    const shell = this.#shell;
    this.#onCall?.(callee.name ?? '', args);
    const run = (code: string): void => runCode(shell, this.#language, code);
    return callFunction({ shell, language: this.#language, run, args, self: callee.self }, callee.name ?? '');
  }

  #group(closer: string): Term[] {
    return this.#shell.machine.meter.nested(() => this.sequence(closer));
  }

  #primary(): Term {
    while (this.#take('await') || this.#take('new'));
    const token = this.#peek();
    const closer = token?.kind === 'symbol' ? CLOSERS[token.text] : undefined;
    if (!token || (token.kind === 'symbol' && !closer)) return { text: UNKNOWN };
    this.#at++;
    if (closer) {
      const items = this.#group(closer);
      if (closer === ')' && items.length === 1 && items[0]) return items[0];
      return { text: derivedFrom(items.map((item) => item.text).join('')), items };
    }
    if (token.kind === 'name') return this.variables.get(token.text) ?? named(this.#shell, token.text);
    if (token.kind === 'command') return { text: this.#shell.capture((subshell) => subshell.source(token.text)) };
    return { text: token.kind === 'template' ? this.#filled(token.text) : token.text };
  }

  #filled(template: string): string {
    const field = this.#language === 'python' ? /\{([^{}]*)\}/g : /\$\{([^{}]*)\}/g;
    const { meter } = this.#shell.machine;
    return template.replace(field, (_, code: string) => {
      const reader = new CodeReader(this.#shell, this.#language, tokenise(meter, this.#language, code), this.#onCall);
      const known = this.variables.get(code);
      return meter.payFor(known?.text ?? meter.nested(() => reader.sequence(undefined))[0]?.text ?? UNKNOWN);
    });
  }
}
