import { DOWNLOAD, derivedFrom, Origin, UNKNOWN, unknown } from '../marks.ts';
import { among } from '../options.ts';
import { absolute } from '../paths.ts';
import { listed } from '../programs/model.ts';
import { Pipe } from '../shell/channels.ts';
import { unknownVariable } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { type Argument, runWindowsCommand } from './commands.ts';
import { environmentVariable, windowsPath } from './names.ts';

const MAX_VALUES = 64;
const SPACE = /(?:[^\S\n]+|`\r?\n|<#[\s\S]*?(?:#>|$)|#.*){1,99}/y;
const ASSIGNMENT = /(?:\[[\w.[\]]{1,64}\] ?)?\$([\w:]+)[ \t]*(\+?=|(?<=\s)in\s)\s*/iy;
const VARIABLE = /\$(?:\{([^}]{1,64})\}|(\w+(?::\w+)?))/y;
const BARE = /(?:[^\s;|&(){},'"`$>]+|\$(?![\w{(]))/y;
const KEYWORDS = 'if elseif else while do for switch try catch finally function return begin process end';

/** Follows PowerShell. Every block counts once, where it is written, whether or not it would be reached. */
export function runPowerShell(shell: Shell, text: string): void {
  shell.machine.recordFlow('execute', text);
  shell.enter(text, () => new Reader(shell, text).script());
}

/** Evaluates as it reads. A value is a list of strings, and a pipeline carries one on each line. */
class Reader {
  readonly #shell: Shell;
  readonly #text: string;
  #at = 0;

  constructor(shell: Shell, text: string) {
    this.#shell = shell;
    this.#text = text;
  }

  script(): void {
    while (this.#at < this.#text.length) this.#statements();
  }

  #take(pattern: RegExp): RegExpExecArray | null {
    this.#shell.machine.meter.spend(0.125);
    pattern.lastIndex = this.#at;
    const match = pattern.exec(this.#text);
    if (match) this.#at = pattern.lastIndex;
    return match;
  }

  /** Up to a closing bracket, or to the end. */
  #statements(): void {
    while (!this.#take(/[)}]|$/y)) {
      const start = this.#at;
      if (this.#take(SPACE) || this.#take(/[;\n]|&&|\|\|/y)) continue;
      if (this.#take(/param\s*(?=\()/iy)) this.#word();
      const [, name, operator] = this.#take(ASSIGNMENT) ?? [];
      if (name)
        this.#assign(
          name,
          operator === '+=',
          this.#valuesOf(() => this.#pipeline()),
        );
      else this.#pipeline();
      if (this.#at === start) this.#at++;
    }
  }

  /** What `work` writes to the pipeline. */
  #valuesOf(work: () => void): string[] {
    const shell = this.#shell;
    const [outer, output] = [shell.channel(1), new Pipe()];
    shell.descriptors.set(1, output);
    shell.machine.meter.nested(work);
    shell.descriptors.set(1, outer);
    return listed(shell, output.text);
  }

  #pipeline(): void {
    const { descriptors, variables } = this.#shell;
    const outer = this.#shell.channel(0);
    for (;;) {
      const values = this.#valuesOf(() => this.#command());
      const text = values.map((value) => `${value}\n`).join('');
      if (!this.#take(/\|(?!\|)\s*/y)) {
        descriptors.set(0, outer);
        this.#shell.print(text);
        return;
      }
      descriptors.set(0, new Pipe(text));
      variables.set('$_', values.slice(0, MAX_VALUES));
    }
  }

  #command(): void {
    const shell = this.#shell;
    const isCall = this.#take(/&\s*(?![\s{])|\.\s+(?![\s{])/y) !== null;
    this.#take(/[&.]\s*(?=\{)/y);
    const isExpression = !isCall && /['"$([@{]/.test(this.#text.charAt(this.#at));
    const words: Argument[] = [];
    let redirected: { file: string; mode: 'write' | 'append' } | undefined;
    for (;;) {
      this.#take(SPACE);
      const [, stream, arrows] = this.#take(/([\d*]?)(>>?)(?:&\d)?[ \t]*/y) ?? [];
      const word = arrows && /&\d\s*$/.test(this.#text.slice(this.#at - 4, this.#at)) ? [] : this.#list();
      if (!word) break;
      if (!arrows) words.push(word);
      else if (word[0] && stream !== '2') redirected = { file: word[0], mode: arrows === '>' ? 'write' : 'append' };
    }
    shell.machine.meter.attempt(() => {
      const run = (): void => (isExpression ? shell.print(`${evaluate(words).join('\n')}\n`) : this.#run(words));
      if (!redirected) run();
      else shell.write(windowsPath(shell, redirected.file), `${this.#valuesOf(run).join('\n')}\n`, redirected.mode);
    });
  }

  #run([[name = ''] = [], ...args]: readonly Argument[]): void {
    const shell = this.#shell;
    const lower = name.toLowerCase();
    // A hash table's `key = value` is not a command.
    if (name === '' || args[0]?.[0] === '=') return;
    if (among(lower, KEYWORDS)) shell.print(derivedFrom(args.flat().join('')));
    else if (among(lower, 'iex invoke-expression')) {
      runPowerShell(
        shell,
        args
          .flat()
          .filter((word) => !/^-c\w*$/i.test(word))
          .join('\n') || shell.input(false),
      );
    } else runWindowsCommand(shell, name, args);
  }

  /** Words with commas between them. */
  #list(): Argument | undefined {
    const values = this.#word();
    while (values && this.#take(/[ \t]{0,32},\s*/y)) values.push(...(this.#word() ?? []));
    return values;
  }

  #word(): string[] | undefined {
    let values: string[] | undefined;
    for (let piece = this.#piece(); piece; piece = this.#piece()) {
      values = values ? this.#joined(values, piece) : [...piece];
      // A bracket starts a word of its own: `if(…){…}`, `iex(irm …)`.
      if (
        /[({]/.test(this.#text.charAt(this.#at)) ||
        (/[)}]/.test(this.#text.charAt(this.#at - 1)) && !/[\\/]/.test(this.#text.charAt(this.#at)))
      )
        break;
    }
    return values;
  }

  #joined(left: Argument, right: Argument): string[] {
    const { meter } = this.#shell.machine;
    return left.flatMap((start) => right.map((end) => meter.payFor(start + end))).slice(0, MAX_VALUES);
  }

  #piece(): Argument | undefined {
    const literal = this.#take(/@'\r?\n([\s\S]*?)(?:\n'@|$)|'([^']*(?:''[^']*){0,999})'?/y);
    if (literal) return [literal[1] ?? literal[2]?.replaceAll("''", "'") ?? ''];
    if (this.#take(/@"\r?\n/y)) return this.#interpolated(/\n"@|$/y);
    if (this.#take(/"/y)) return this.#interpolated(/"(?!")|$/y);
    const type = this.#take(/\[([\w.]{1,64})\](?=::)/y)?.[1];
    const value = type ? [type] : this.#expansion(/[$@]?\(|@?\{/y);
    if (value) return this.#members(value);
    if (this.#take(/\[[\w.]{1,64}\](?=[$'"(])/y)) return [''];
    const text = this.#take(/`(.)/y)?.[1] ?? this.#take(BARE)?.[0];
    return text === undefined ? undefined : [text];
  }

  #interpolated(end: RegExp): Argument {
    let values = [''];
    while (!this.#take(end)) {
      const piece = this.#expansion(/\$\(/y);
      const [text = '', escaped] = piece
        ? []
        : (this.#take(/[`"]([\s\S])|(?:[^`"$\n]+|\n(?!"@)){1,999}|[\s\S]/y) ?? []);
      const added = piece ?? [escaped === 'n' ? '\n' : (escaped ?? text)];
      values =
        added.length === 1
          ? values.map((value) => value + this.#shell.machine.meter.payFor(added[0] ?? ''))
          : this.#joined(values, added);
    }
    return values;
  }

  /** A variable, or the statements inside brackets that open in this way. */
  #expansion(opening: RegExp): Argument | undefined {
    if (this.#take(opening)) {
      const values = this.#valuesOf(() => this.#statements());
      return values.length > 0 ? values : [UNKNOWN];
    }
    const [, braced, plain] = this.#take(VARIABLE) ?? [];
    const name = braced ?? plain;
    return name === undefined ? undefined : this.#variable(name);
  }

  #members(of: Argument): Argument {
    let values = of;
    for (;;) {
      const member = this.#take(/(?:\.|::)(\w+)(\()?|\[[^\]\n]{0,64}\]/y);
      if (!member) return values;
      const args = member[2] ? this.#valuesOf(() => this.#statements()) : [];
      values = callMember(this.#shell, values, member[1]?.toLowerCase() ?? '', args);
    }
  }

  #variable(written: string): Argument {
    const shell = this.#shell;
    const name = unscoped(written);
    if (name.startsWith('env:')) return [environmentVariable(shell, name.slice('env:'.length))];
    // `$home` is read-only, so it is still the user's profile after an assignment such as `$home = 'D:\tmp'`.
    if (name === 'home') return [shell.machine.place.home];
    if (name === 'pwd') return [absolute(shell.cwd)];
    if (name === 'input') return [shell.input(false)];
    if (among(name, 'true false')) return [name === 'true' ? 'True' : 'False'];
    const values = shell.variables.get(name === 'psitem' ? '$_' : `$${name}`)?.values ?? [];
    shell.machine.meter.spend(values.length);
    return values.length > 0 ? values : [unknownVariable(name)];
  }

  #assign(written: string, appends: boolean, values: Argument): void {
    const name = unscoped(written);
    const all = appends ? [derivedFrom(this.#variable(name).join('') + values.join(''))] : values.slice(0, MAX_VALUES);
    if (name.startsWith('env:')) this.#shell.variables.set(name.slice('env:'.length).toUpperCase(), all, 'x');
    else this.#shell.variables.set(`$${name}`, all);
  }
}

function unscoped(name: string): string {
  return name.toLowerCase().replace(/^(?:script|global|local|using):/, '');
}

/** Evaluates an expression. `+` is the only operator that is modelled. */
function evaluate(words: readonly Argument[]): Argument {
  if (words.length === 1) return words[0] ?? [];
  const isSum = words.every((word, at) => word.length === 1 && (at % 2 === 0 || word[0] === '+'));
  return [isSum ? words.filter((_, at) => at % 2 === 0).join('') : derivedFrom(words.flat().join(''))];
}

function callMember(shell: Shell, self: Argument, name: string, args: Argument): Argument {
  const [first = ''] = args;
  if (among(name, 'fullname path providerpath pspath tostring trim')) return self;
  if (among(name, 'downloadstring downloaddata')) return [DOWNLOAD];
  if (name === 'frombase64string') return [unknown(Origin.decoded)];
  if (name === 'getenvironmentvariable') return [environmentVariable(shell, first)];
  if (name === 'getfolderpath' && /^userprofile$/i.test(first)) return [shell.machine.place.home];
  if (name === 'delete') {
    const paths = /^(?:System\.)?IO\./i.test(self[0] ?? '') ? [first] : self;
    for (const path of paths) shell.alter('delete', windowsPath(shell, path), args.at(-1) === 'True');
  }
  return [derivedFrom(shell.machine.meter.payFor(self.join('') + args.join('')))];
}
