import { KEY, ownName, wordsOf } from '../../guard/actions/words.ts';

// The guard takes anything that might be a shell for one. To make a call ourselves, we must be sure.
const SHELL = /^(?:bash|sh|zsh|shell|terminal|powershell|pwsh|cmd|commands?)$/;
const FILLER = /^(?:run|exec|execute|local|in|a|tool|use|mswea)$/;

/** Named for nothing but running commands: `Bash` and `run_shell_command`, but not `ssh_command`. */
export function isPlainShell(name: string): boolean {
  const words = wordsOf(ownName(name));
  return words.length > 0 && words.every((word) => SHELL.test(word) || FILLER.test(word));
}

export function isCommandKey(key: string): boolean {
  return KEY.command.test(key.toLowerCase().replace(/[_-]/g, ''));
}

/** The same in a POSIX shell, in PowerShell and in `cmd`, since a note has no quotes. */
export function echoOf(note: string): string {
  return `echo '${note}'`;
}

/** For an argument that only says what a call is for. */
export const PURPOSE = 'Print a note';
