import { UNKNOWN } from '../marks.ts';
import type { Shell } from '../shell/shell.ts';
import { type Models, withOptions } from './model.ts';

const PATCH_HEADER = /^[ \t]{0,8}(?:\*\*\* ?(Add|Update|Delete|Move) (?:File|to):|\+\+\+) *(.+)/gm;

/** Reads the file names of a unified diff, or of the `*** Begin Patch` form. */
export function applyPatch(shell: Shell, patch: string): void {
  for (const [, verb, files = ''] of patch.matchAll(PATCH_HEADER)) {
    for (const file of files.split(' -> ', 2)) {
      const path = expandHome(shell, verb ? file.trim() : file.replace(/^b\/|\t.*/g, '').trim());
      if (verb === 'Delete') shell.alter('delete', path, false);
      else shell.write(path, UNKNOWN);
    }
  }
}

/** A path as an agent's file tools read it. pi's also take one with `@` before it. */
export function expandHome(shell: Shell, path: string): string {
  return path.replace(/^@?(?:~|\$HOME|\$\{HOME\})(?=\/|$)|^@/, (prefix) =>
    prefix === '@' ? '' : shell.machine.place.home,
  );
}

export const PATCHERS: Models = {
  'apply_patch applypatch': (shell, [patch]) => applyPatch(shell, patch ?? shell.input()),
  patch: withOptions('-p -i -d -o --input', (shell, options) => {
    const [file] = options.operands;
    if (options.has('--dry-run')) return;
    if (file) shell.touch(file);
    else applyPatch(shell, shell.load(options.value('-i --input') ?? '-'));
  }),
};
