import { runCode } from '../code/evaluate.ts';
import { UNKNOWN } from '../marks.ts';
import { copy, move } from '../programs/files.ts';
import { applyPatch, expandHome } from '../programs/patch.ts';
import type { Shell } from '../shell/shell.ts';
import { runCmd, runCommandLine, runPowerShell } from '../windows/index.ts';
import type { Action, Operation } from './types.ts';

/** Tells the shell what an action would do. */
export function followAction(shell: Shell, { operations, folder }: Action): void {
  if (folder) shell.startIn(expandHome(shell, folder));
  for (const operation of operations) {
    shell.machine.budget.attempt(() => follow(operations.length > 1 ? shell.fork() : shell, operation));
  }
}

function follow(shell: Shell, operation: Operation): unknown {
  if (operation.kind === 'argv') return shell.run(operation.words);
  const text = shell.machine.budget.carry(operation.text);
  const path = expandHome(shell, text);
  switch (operation.kind) {
    case 'shell':
      return runCommandLine(shell, text);
    case 'powershell':
      return runPowerShell(shell, text);
    case 'cmd':
      return runCmd(shell, text);
    case 'python':
    case 'javascript':
      return runCode(shell, operation.kind, text);
    case 'patch':
      return applyPatch(shell, text);
    case 'read':
    case 'search':
      return shell.read(path, operation.kind === 'search');
    case 'write':
      return shell.write(path, UNKNOWN);
    case 'delete':
      return shell.alter('delete', path, true);
    case 'move':
      return move(shell, path, expandHome(shell, operation.to));
    case 'copy':
      return copy(shell, path, expandHome(shell, operation.to), true);
  }
}
