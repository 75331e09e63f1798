import { Options } from '../options.ts';
import type { Shell } from '../shell/shell.ts';

/** Simulates a program, by telling the shell its reads, writes, deletions, output and further commands. */
export type Model = (shell: Shell, args: readonly string[], name: string) => void;

/** Each key is a space-separated list of programs. */
export type Models = Readonly<Record<string, Model>>;

/** Gives each name in the tables' keys an entry of its own. */
export function byName<Entry>(...tables: Readonly<Record<string, Entry>>[]): Map<string, Entry> {
  const entries = tables.flatMap((table) => Object.entries(table));
  return new Map(entries.flatMap(([names, entry]) => names.split(' ').map((name) => [name, entry])));
}

/** A model of a program with ordinary options, of which `valued` take a value. With `--help` it does nothing. */
export function withOptions(
  valued: string,
  model: (shell: Shell, options: Options, name: string) => void,
  placement?: 'leading',
): Model {
  return (shell, args, name) => {
    const options = new Options(args, valued, placement);
    if (!options.asksForHelp) model(shell, options, name);
  };
}

/** The content of the files, or standard input if there are none. */
export function readAll(shell: Shell, files: readonly string[], tree = false): string {
  return files.length === 0 ? shell.input() : files.map((file) => shell.read(file, tree)).join('');
}

/** Splits text into words with quotes but no expansion, as `xargs` does. */
export function splitQuoted(shell: Shell, text: string): string[] {
  shell.machine.meter.spend(text.length / 4);
  return (text.match(/(?:'[^']*'|"[^"]*"|\S)+/g) ?? []).map((word) => word.replace(/['"]/g, ''));
}

/** The names in a list that one program hands another. */
export function listed(shell: Shell, text: string): string[] {
  shell.machine.meter.spend(text.length / 4);
  return text.split(/[\n\0]/).filter((line) => line !== '');
}
