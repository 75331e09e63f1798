import type { Edit } from '../actions/types.ts';
import type { Shell } from '../shell/shell.ts';
import { type Models, withOptions } from './model.ts';
import { writtenText } from './project-scripts.ts';

const PATCH_HEADER = /^[ \t]{0,8}(?:\*\*\* ?(Add|Update|Delete|Move) (?:File|to):|\+\+\+) *(.+)/gm;

/** Reads a unified diff, or the `*** Begin Patch` form. */
export function applyPatch(shell: Shell, patch: string): void {
  const headers = [...patch.matchAll(PATCH_HEADER)];
  for (const [at, { 0: header, 1: verb, 2: files = '', index }] of headers.entries()) {
    const edits = hunksIn(patch.slice(index + header.length, headers[at + 1]?.index));
    const before = headers[at - 1]?.[2]?.trim();
    if (verb === 'Move' && before)
      shell.write(expandHome(shell, files.trim()), writtenText(shell, expandHome(shell, before)) ?? '');
    for (const file of files.split(' -> ', 2)) {
      const path = expandHome(shell, verb ? file.trim() : file.replace(/^b\/|\t.*/g, '').trim());
      if (verb === 'Delete') shell.alter('delete', path, false);
      else if (verb === 'Add') shell.write(path, edits.map(({ after }) => `${after}\n`).join(''));
      else if (edits.length === 0) shell.touch(path);
      else for (const edit of edits) shell.edit(path, edit);
    }
  }
}

function hunksIn(text: string): Edit[] {
  return text.split(/^@@.*/m).flatMap((hunk) => {
    const linesOf = (mark: RegExp): string => Array.from(hunk.matchAll(mark), ([, line]) => line).join('\n');
    const edit = { before: linesOf(/^(?!--- )[ -](.*)/gm), after: linesOf(/^[ +](.*)/gm), added: linesOf(/^\+(.*)/gm) };
    return edit.before === edit.after ? [] : [edit];
  });
}

/** Expands a path as agents' file tools do. The pi agent's tools also accept a leading `@`. */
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
