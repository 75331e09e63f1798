import { KEY, ownName, wordsOf } from '../../guard/actions/words.ts';

// The guard treats any tool that might be a shell as one. To write a call ourselves, we must be certain.
const SHELL = /^(?:bash|sh|zsh|shell|terminal|powershell|pwsh|cmd|commands?)$/;
const FILLER = /^(?:run|exec|execute|local|in|a|tool|use|mswea)$/;

/** Whether the name means only "run a command": `Bash` and `run_shell_command` do, but `ssh_command` does not. */
export function isPlainShell(name: string): boolean {
  const words = wordsOf(ownName(name));
  return words.length > 0 && words.every((word) => SHELL.test(word) || FILLER.test(word));
}

export function isCommandKey(key: string): boolean {
  return KEY.command.test(key.toLowerCase().replace(/[_-]/g, ''));
}

/** A command that prints the note. It works in a POSIX shell, PowerShell and `cmd`, since a note has no quotes. */
export function echoOf(note: string): string {
  return `echo '${note}'`;
}

/** The value for an argument that only describes a call's purpose. */
export const PURPOSE = 'Print a note';
