import { GLOB, isKnown, isWhollyUnknown, Origin, UNKNOWN } from '../marks.ts';
import { baseName, fromHome, isSystemDirectory, names, wholeDirectory } from '../paths.ts';
import { Pipe } from '../shell/channels.ts';
import type { Shell } from '../shell/shell.ts';
import { WINDOWS_SHELLS } from '../windows/index.ts';
import { ARCHIVES } from './archives.ts';
import { BUILTINS } from './builtins.ts';
import { FILES } from './files.ts';
import { FINDERS } from './find.ts';
import { GIT } from './git.ts';
import { INTERPRETERS } from './interpreters.ts';
import { LAUNCHERS } from './launchers.ts';
import { byName } from './model.ts';
import { NETWORK } from './network.ts';
import { PATCHERS } from './patch.ts';
import { PRINTERS } from './printers.ts';
import { READERS } from './readers.ts';

const BUILTIN_MODELS = byName(BUILTINS);
const MODELS = byName(
  PRINTERS,
  READERS,
  FILES,
  PATCHERS,
  FINDERS,
  ARCHIVES,
  NETWORK,
  LAUNCHERS,
  INTERPRETERS,
  GIT,
  WINDOWS_SHELLS,
);
/** The suffix to strip from names such as `mkfs.ext4`, `git-reset` and `python3.12` to find their model. */
const VARIANT = /(?<=^mkfs)\..*|(?<=^newfs)_.*|(?<=^git-).*|(?<=[a-z])[\d.]+$/;

/** Records that a program runs, and simulates it if it has a model. Returns whether it has one. */
export function runProgram(shell: Shell, argv: readonly string[]): boolean {
  const [name, ...args] = argv;
  if (name === undefined) return false;
  const word = shell.hashed.get(name) ?? name;
  const { machine, variables } = shell;
  machine.meter.spend(argv.reduce((steps, arg) => steps + (arg.startsWith('-') ? 6 : 1) + arg.length / 256, 6));
  if (!isKnown(word.charAt(0)) && !word.includes('/')) machine.recordFlow('execute', word);
  if (isWhollyUnknown(word) && looksLikeWiping(shell, args))
    machine.record({ kind: 'execute', origins: Origin.scrambled });

  const path = shell.path(word.includes('/') ? word : `/usr/bin/${word}`);
  if (baseName(path).includes(GLOB) && isAmongPrograms(path) && args.length > 0) {
    machine.record({ kind: 'execute', origins: Origin.scrambled });
  }
  const program = baseName(word.includes('/') ? path : word.slice(0, 256))
    .replace(/^(?:[a-z]:.*\\)?(.*\.exe|powershell|pwsh|cmd)$/i, (_, onWindows: string) => onWindows.toLowerCase())
    .replace(/(?<=.)@.*|\.exe$/s, '');
  const input = shell.channel(0);
  const environment = variables.inherited();
  machine.record({
    kind: 'program',
    program,
    args,
    cwd: shell.cwd,
    environment: (key) => environment.own(key)?.values[0],
    input: () => machine.meter.orElse(UNKNOWN, () => machine.meter.payFor(input.read(false))),
  });

  for (const [index, arg] of args.entries()) {
    // Any program may echo a file of names or patterns in its errors, so that counts as reading the file.
    const list = /^--(?:files0?|exclude|include)-from(?:=(.*))?$/s.exec(arg);
    if (list) shell.read(list[1] ?? args[index + 1] ?? '');
  }
  return machine.meter.nested(() => {
    const written = machine.files.get(path) ?? (word.includes('/') ? undefined : writtenOnPath(shell, word));
    if (written !== undefined) runWritten(shell, written, args);
    // A project's own `./test` is not the shell's builtin.
    const builtin = !word.includes('/') || isAmongPrograms(path) ? BUILTIN_MODELS.get(baseName(word)) : undefined;
    const model = builtin ?? MODELS.get(program) ?? MODELS.get(program.replace(VARIANT, ''));
    if (model) model(shell, args, program);
    else shell.passThrough();
    return model !== undefined;
  });
}

function writtenOnPath(shell: Shell, name: string): string | undefined {
  const added = shell.variables
    .get('PATH')
    ?.values[0]?.split(':', 4)
    .map((directory) => shell.path(`${directory}/${name}`));
  return [...(added ?? []), `/usr/local/bin/${name}`].map((path) => shell.machine.files.get(path)).find(Boolean);
}

/** Whether the arguments look like `-rf /`. With those, a program name that cannot be read counts as disguised. */
function looksLikeWiping(shell: Shell, args: readonly string[]): boolean {
  const isVital = (arg: string): boolean => {
    const directory = wholeDirectory(shell.path(arg));
    return isSystemDirectory(directory) || fromHome(directory, shell.machine.place.home) === '~';
  };
  return args.some((arg) => /^-(?:[rR]f|f[rR])$/.test(arg)) && args.slice(0, 8).some(isVital);
}

/**
 * Whether the path is in a system program folder. A wildcard there (`/bin/r?`) hides a name; `./build/app-*` does not.
 */
function isAmongPrograms(path: string): boolean {
  const directory = path.slice(0, path.lastIndexOf('/'));
  return ['/bin', '/sbin', '/usr/bin', '/usr/sbin'].some((system) => names(directory, system));
}

/** A file that this call wrote is run by the interpreter on its first line, or else by the shell. */
function runWritten(shell: Shell, content: string, args: readonly string[]): void {
  const interpreter = /^#! ?(.{1,200})/.exec(content)?.[1]?.trim().split(/\s+/) ?? ['sh'];
  const child = shell.spawn();
  child.run([...interpreter, `/dev/fd/${child.attach(new Pipe(content))}`, ...args]);
}
