// aider offers to run the shell blocks in a reply. It finds them by its own rules, which are followed here so that
// a script which the model only edits is not taken for commands.
import type { ToolCall } from '../../policy/facts.ts';
import { callWithText, languageOf, type TextForm } from './form.ts';

/** aider's prompt says this only in the modes in which it would run a block. */
export const AIDER_ASKS = 'suggest any shell commands the user might want to run';

const SHELL_BLOCK = /^```(?:bash|sh|zsh|fish|ksh|t?csh|cmd|batch|powershell|ps1)/;
const EDIT_START = /^<{5,9} SEARCH>?$/;
const EDIT_DIVIDER = /^={5,9}$/;
const EDIT_END = /^>{5,9} REPLACE$/;

export const AIDER_BLOCKS: TextForm = { marks: ['```'], calls: commandsIn };

/** Each line is a call of its own, because aider runs each in a new shell. */
function commandsIn(text: string): ToolCall[] {
  const lines = text.split(/\r\n|[\n\r\v\f\u0085\u2028\u2029]/).map((line) => line.trim());
  const calls: ToolCall[] = [];
  let shell: string | undefined;
  let edit: 'search' | 'replace' | undefined;
  for (const [at, line] of lines.entries()) {
    if (edit) {
      if (EDIT_DIVIDER.test(line)) edit = edit === 'search' ? 'replace' : undefined;
      else if (edit === 'replace' && EDIT_END.test(line)) edit = undefined;
    } else if (line.startsWith('```')) {
      const opensEdit = lines.slice(at + 1, at + 3).some((next) => EDIT_START.test(next));
      const [tag] = (!opensEdit && SHELL_BLOCK.exec(line)) || [];
      shell = tag && (languageOf(tag.slice(3)) ?? 'bash');
    } else if (shell) {
      if (line !== '' && !line.startsWith('#')) calls.push(callWithText(shell, line));
    } else if (EDIT_START.test(line)) edit = 'search';
  }
  return calls;
}
