import { UNKNOWN } from '../marks.ts';
import { among, splitAt } from '../options.ts';
import { type Channel, Pipe } from '../shell/channels.ts';
import type { Shell } from '../shell/shell.ts';
import { runWindowsCommand } from './commands.ts';
import { environmentVariable, windowsPath } from './names.ts';

const COMMENT = /^[ \t@]{0,32}(?:rem\b|:).*/gim;
/** A command, and the operator that ends it. */
const COMMAND = /((?:"[^"\n]*"?|\^[\s\S]|>&|[^"^&|\n]+){0,999})(\|\||&&|[&|\n]|$)?/g;
const WORD = /\d?>>?&?|[()]|(?:"[^"]*"?|\^[\s\S]|[^\s"^>()]+){1,99}/g;
const VARIABLE = /%([\w()]{2,64})%|!(\w{1,64})!|%%?(?:~[a-z]{0,8}(?=\w))?(\w)\b/g;
/** What may stand before a command: a bracket, a condition, or the head of a loop. */
const LEAD = new RegExp(
  String.raw`^(?:[\s@()]+|else\b|call\s|start\s+(?:"[^"]*"\s+)?(?:/\w+\s+)*|` +
    String.raw`if\s+(?:/i\s+)?(?:not\s+)?(?:(?:exist|defined|errorlevel)\s+|(?:"[^"]*"|[^\s"=]+)\s*(?:==|(?:equ|neq|[lg][a-z]{2})\s)\s*)(?:"[^"]*"|[^\s"]+)|` +
    String.raw`for\s[^%]{0,64}%%?(\w)\s+in\s*\(([^)]*)\)\s*do\b)`,
  'i',
);

/** Follows a line or a batch file of cmd.exe. Every command counts, whatever its condition. */
export function runCmd(shell: Shell, text: string): void {
  shell.enter(text, () => {
    let input: Channel | undefined;
    for (const [, command = '', operator] of text.replace(COMMENT, '').matchAll(COMMAND)) {
      const output = operator === '|' ? new Pipe() : undefined;
      const stage = input || output ? shell.fork(input, output) : shell;
      shell.machine.meter.attempt(() => runCommand(stage, command));
      input = output;
    }
  });
}

function runCommand(shell: Shell, written: string): void {
  const { meter } = shell.machine;
  meter.spend(1 + written.length / 4);
  let command = written;
  for (let lead = LEAD.exec(command); lead; lead = LEAD.exec(meter.payFor(command))) {
    const [whole, variable, set = ''] = lead;
    if (variable)
      shell.variables.set(`%${variable}`, [/\/f\b/i.test(whole) ? UNKNOWN : expand(shell, set.replaceAll('"', ''))]);
    command = command.slice(whole.length);
  }
  const words = (
    expand(shell, command)
      .replace(/\^\r?\n/g, '')
      .replace(/^(\w+)(?=\/)/, '$1 ')
      .match(WORD) ?? []
  )
    .filter((word) => !among(word, '( )'))
    .map((word) => word.replace(/"([^"]*)"?|\^(.)/gs, '$1$2'));
  const redirection = words.findIndex((word) => /^1?>>?$/.test(word));
  const [operator, file] = redirection < 0 ? [] : words.splice(redirection, 2);
  const [name, ...args] = words.filter((word, at) => ![word, words[at - 1]].some((each) => /^\d?>/.test(each ?? '')));
  const output = file ? shell.open(windowsPath(shell, file), operator?.endsWith('>>') ? 'append' : 'write') : undefined;
  if (name?.toLowerCase() === 'set') {
    const [variable, value] = splitAt(args.join(' '), '=');
    if (value !== undefined) shell.variables.set(variable.toUpperCase(), [value], 'x');
  } else if (name) {
    const given = name.toLowerCase() === 'echo' ? [[args.join(' ')]] : args.map((arg) => [arg]);
    const outer = shell.channel(1);
    shell.descriptors.set(1, output ?? outer);
    runWindowsCommand(shell, name, given);
    shell.descriptors.set(1, outer);
  }
}

function expand(shell: Shell, text: string): string {
  return text.replace(VARIABLE, (_, name?: string, delayed?: string, letter?: string) =>
    shell.machine.meter.payFor(
      letter
        ? (shell.variables.get(`%${letter}`)?.values[0] ?? UNKNOWN)
        : environmentVariable(shell, name ?? delayed ?? ''),
    ),
  );
}
