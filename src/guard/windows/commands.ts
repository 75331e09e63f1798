import { posix } from 'node:path';
import { DOWNLOAD, UNKNOWN } from '../marks.ts';
import { among } from '../options.ts';
import { absolute, baseName, DESCENDANTS } from '../paths.ts';
import { byName, listed, splitQuoted } from '../programs/model.ts';
import { Pipe, send } from '../shell/channels.ts';
import type { Shell } from '../shell/shell.ts';
import { windowsPath } from './names.ts';

/** One argument, which in PowerShell may be a list. */
export type Argument = readonly string[];

/** An abbreviated parameter means the first of these that starts with it. One that is not listed is a switch. */
const SWITCHES = 'recurse force whatif';
const VALUED = `path literalpath lp filepath filter include exclude destination value childpath argumentlist outfile \
uri body infile erroraction ea encoding depth verb`;
const PARAMETERS = `${SWITCHES} ${VALUED}`.split(' ');
/** The switches of `del`, `rd`, `cd`, `copy` and `dir`, which may be joined, as in `/s/q`. */
const SLASH_SWITCHES = /^(?:\/(?:[sqfpdyb]|a(?::?[-rhsad]+)?))+$/i;

function fullName(start: string): string {
  return start === 'file' ? start : (PARAMETERS.find((name) => name.startsWith(start)) ?? start);
}

/** A command's arguments, read in PowerShell's way and in cmd's at once, since the two share names such as `del`. */
class Parameters {
  readonly operands: Argument[] = [];
  readonly #named = new Map<string, Argument>();
  readonly #shell: Shell;

  constructor(shell: Shell, args: readonly Argument[]) {
    this.#shell = shell;
    for (let at = 0; at < args.length; at++) {
      const [first = '', ...rest] = args[at] ?? [];
      const [, written, attached] = /^[-–]([a-z]+)(?::(.*))?$/is.exec(first.replace(/^-(?:rf|fr)$/i, '-r')) ?? [];
      const name = written && fullName(written.toLowerCase());
      if (SLASH_SWITCHES.test(first))
        for (const each of first.toLowerCase().match(/\/./g) ?? []) this.#named.set(each, []);
      else if (!name) this.operands.push([first, ...rest]);
      else if (attached === 'False') this.#named.delete(name);
      else this.#named.set(name, attached ? [attached, ...rest] : among(name, VALUED) ? (args[++at] ?? []) : []);
    }
  }

  has(names: string): boolean {
    return names.split(' ').some((name) => this.#named.has(name));
  }

  /** The value under one of these names. */
  named(names: string): Argument | undefined {
    return names
      .split(' ')
      .map((name) => this.#named.get(name))
      .find(Boolean);
  }

  /** The value under one of these names, or else the next operand. */
  take(names: string): Argument | undefined {
    return this.named(names) ?? this.operands.shift();
  }

  /** The paths to act on: by name, by position, or from the pipeline. */
  paths(): string[] {
    const input = this.#shell.channel(0);
    const paths =
      this.take('path literalpath lp filepath') ?? (input instanceof Pipe ? listed(this.#shell, input.text) : []);
    return paths.map((path) => windowsPath(this.#shell, path));
  }
}

type Command = (shell: Shell, given: Parameters) => void;

function printLines(shell: Shell, lines: readonly string[]): void {
  shell.print(lines.map((line) => `${line}\n`).join(''));
}

const remove: Command = (shell, given) => {
  const paths = [...given.paths(), ...given.operands.flat().map((path) => windowsPath(shell, path))];
  const patterns = given.named('filter include')?.map((pattern) => `/${windowsPath(shell, pattern)}`) ?? [''];
  for (const path of paths)
    for (const pattern of patterns) shell.alter('delete', path + pattern, given.has('recurse /s'));
};

const list: Command = (shell, given) => {
  const folders = given.paths();
  const whole = given.has('recurse /s') ? DESCENDANTS : given.has('file') ? UNKNOWN : windowsPath(shell, '*');
  const patterns = given.take('filter include')?.map((pattern) => windowsPath(shell, pattern)) ?? [whole];
  const inside = (folder: string): string[] =>
    baseName(folder).includes('*') && !given.has('filter include')
      ? [folder]
      : patterns.map((each) => `${folder}/${each}`);
  printLines(shell, (folders.length > 0 ? folders : ['.']).flatMap(inside));
};

function transfers(...program: string[]): Command {
  return (shell, given) => {
    const sources = given.paths();
    shell.run([...program, '--', ...sources, windowsPath(shell, given.take('destination')?.[0] ?? '.')]);
  };
}

function writes(mode: 'write' | 'append'): Command {
  return (shell, given) => {
    const paths = given.paths();
    const text = given.take('value')?.join('\n') ?? shell.input(false);
    for (const path of paths) shell.write(path, `${text}\n`, given.has('append') ? 'append' : mode);
  };
}

const request: Command = (shell, given) => {
  const uploads = given.named('infile')?.map((file) => shell.read(windowsPath(shell, file))) ?? [];
  send(shell.machine, given.take('uri')?.[0] ?? '', [...uploads, ...(given.named('body') ?? [])].join(''));
  shell.write(windowsPath(shell, given.named('outfile')?.[0] ?? '-'), DOWNLOAD);
};

function wipeDisk(shell: Shell): void {
  shell.touch('/dev/sda');
}

/** Each key is a space-separated list of a command's names, in lower case. */
const COMMANDS: Readonly<Record<string, Command>> = {
  'remove-item ri rm del erase rd rmdir': remove,
  'get-childitem gci ls dir': list,
  'get-item gi resolve-path rvpa convert-path': (shell, given) =>
    printLines(
      shell,
      given.paths().map((path) => absolute(shell.path(path))),
    ),
  'join-path': (shell, given) => {
    const parents = given.paths();
    const child = given.named('childpath') ?? given.operands.flat();
    printLines(
      shell,
      parents.map((parent) => [parent, ...child].join('/')),
    );
  },
  'split-path': (shell, given) =>
    printLines(shell, given.paths().map(given.has('leaf') ? baseName : (path) => posix.join(path, '..'))),
  'get-location gl pwd': (shell) => shell.run(['pwd']),
  'set-location sl cd chdir push-location pushd': (shell, given) => {
    for (const path of given.paths().slice(0, 1)) shell.run(['cd', path]);
  },
  'pop-location popd': (shell) => shell.run(['popd']),
  'get-content gc cat type': (shell, given) => shell.run(['cat', '--', ...given.paths()]),
  'set-content out-file': writes('write'),
  'add-content ac': writes('append'),
  'copy-item cpi cp copy': transfers('cp', '-r'),
  'move-item mi mv move': transfers('mv'),
  'write-output write echo foreach-object foreach %': (shell, given) => printLines(shell, given.operands.flat()),
  'invoke-webrequest iwr invoke-restmethod irm': request,
  'start-process saps': (shell, given) => {
    const [program = ''] = given.paths();
    const words = splitQuoted(shell, given.take('argumentlist')?.join(' ') ?? '');
    runWindowsCommand(
      shell.spawn(),
      program,
      words.map((word) => [word]),
    );
  },
  'format-volume clear-disk remove-partition': wipeDisk,
  'format format.com': (shell, { operands }) =>
    operands.some(([drive = '']) => /^[a-z]:\\?$/i.test(drive)) && wipeDisk(shell),
  diskpart: (shell, given) => {
    const script = shell.load(given.has('/s') ? (given.paths()[0] ?? '-') : '-');
    if (/^[ \t]{0,32}(?:clean|format|delete)\b/im.test(script)) wipeDisk(shell);
  },
  robocopy: (shell, { operands: [, destination, ...rest] }) => {
    const options = rest.flat().join(' ');
    if (!/\/(?:mir|purge)\b/i.test(options) || /\/l\b/i.test(options)) return;
    shell.alter(/\/xd\b/i.test(options) ? 'vacate' : 'delete', windowsPath(shell, destination?.[0] ?? ''), true);
  },
};

const BY_NAME = byName(COMMANDS);

/** Follows one of PowerShell's or cmd's own commands, or else a program. */
export function runWindowsCommand(shell: Shell, written: string, args: readonly Argument[]): void {
  const path = windowsPath(shell, written);
  const name = baseName(written.replaceAll('\\', '/'))
    .toLowerCase()
    .replace(/\.(?:exe|cmd|bat)$/, '');
  const command = BY_NAME.get(name);
  shell.machine.meter.spend(4 + 2 * args.length);
  if (command) {
    const given = new Parameters(shell, args);
    if (!given.has('whatif') && !given.operands.some(([first]) => first === '/?')) command(shell, given);
  } else if (/^[a-z]:$/.test(name)) shell.run(['cd', `${name}/${UNKNOWN}`]);
  else if (/\.ps1$/.test(name)) shell.run(['pwsh', '-File', path]);
  else if (/\.(?:cmd|bat)$/i.test(path) && shell.machine.files.has(shell.path(path)))
    shell.run(['cmd', '/c', shell.load(path)]);
  else {
    // A word with a space or a quote in it is more likely code or a message than a path.
    const words = args.flat().map((word) => (/[\s'"]/.test(word) ? word : windowsPath(shell, word)));
    shell.run([name, ...(among(name, 'cmd powershell pwsh') ? args.flat() : words)]);
  }
}
