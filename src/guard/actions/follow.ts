import { runCode } from '../code/evaluate.ts';
import { UNKNOWN } from '../marks.ts';
import { copy, move } from '../programs/files.ts';
import { applyPatch, expandHome } from '../programs/patch.ts';
import type { Shell } from '../shell/shell.ts';
import { runCmd } from '../windows/cmd.ts';
import { runCommandLine } from '../windows/index.ts';
import { runPowerShell } from '../windows/powershell.ts';
import type { Action, Operation } from './types.ts';

/** Simulates an action in the shell, which records its effects. */
export function followAction(shell: Shell, { operations, folder }: Action): void {
  if (folder) shell.startIn(expandHome(shell, folder));
  for (const operation of operations) {
    shell.machine.meter.attempt(() => follow(operations.length > 1 ? shell.fork() : shell, operation));
  }
}

function follow(shell: Shell, operation: Operation): unknown {
  if (operation.kind === 'argv') return shell.run(operation.words);
  const text = shell.machine.meter.payFor(operation.text);
  const path = expandHome(shell, text);
  switch (operation.kind) {
    case 'shell':
      return runCommandLine(shell, text);
    case 'powershell':
      return runPowerShell(shell, text);
    case 'cmd':
      return runCmd(shell, text);
    case 'python':
      return runNotebookCell(shell, text);
    case 'javascript':
      return runCode(shell, operation.kind, text);
    case 'patch':
      return applyPatch(shell, text);
    case 'read':
    case 'search':
      return shell.read(path, operation.kind === 'search');
    case 'write':
      if (!operation.edits?.length) return shell.write(path, operation.content ?? UNKNOWN);
      for (const edit of operation.edits) shell.edit(path, edit);
      return undefined;
    case 'delete':
      return shell.alter('delete', path, true);
    case 'move':
      return move(shell, path, expandHome(shell, operation.to));
    case 'copy':
      return copy(shell, path, expandHome(shell, operation.to), true);
  }
}

const SHELL_CELL = /^\s*%%(?:script )?(?:bash|sh|system|sx)\b.*/;
const SHELL_LINE = /^[ \t]*(?:\w+ ?= ?)?(?:!!?|%(?:sx|system) |%(?=(?:cd|rm|mv|cp|cat) ))(.*)/gm;

/** Many Python tools are IPython, which hands `!ls` and a `%%bash` cell to a shell. */
function runNotebookCell(shell: Shell, code: string): unknown {
  if (SHELL_CELL.test(code)) return runCommandLine(shell, code.replace(SHELL_CELL, ''));
  const lines = [...code.matchAll(SHELL_LINE)].map(([, line]) => line);
  if (lines.length > 0) shell.machine.meter.attempt(() => runCommandLine(shell.fork(), lines.join('\n')));
  return runCode(shell, 'python', code);
}
