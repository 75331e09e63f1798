import { GLOB, isKnown, UNKNOWN } from '../marks.ts';
import { among } from '../options.ts';
import { asGlob, DESCENDANTS } from '../paths.ts';
import { TERMINAL } from '../shell/channels.ts';
import { gitFilesReaching } from './find-tests.ts';
import { listed, type Model, type Models, splitQuoted, withOptions } from './model.ts';

const NARROWING = /^-(?:i?(?:name|path|regex|wholename|lname)|[acm](?:time|min)|newer\w*|size|empty|user|perm|inum)$/;
const EXEC = '-exec -execdir -ok -okdir';

const find: Model = (shell, args) => {
  const start = args.findIndex((arg, index) => !/^-[HLPExD]$|^-O\d$|^--$/.test(arg) && args[index - 1] !== '-D');
  const end = args.findIndex((arg, index) => index >= start && /^[-(!]/.test(arg));
  const roots = args.slice(start, end < 0 ? undefined : end);
  const expression = end < 0 ? [] : args.slice(end);
  let entry = DESCENDANTS;
  let acted = false;
  let printed = expression.length;
  // A search from `/` counts as covering the whole system, whatever its tests. Other searches are narrowed by them.
  const found = (action: number): string[] =>
    (roots.length > 0 ? roots : ['.']).flatMap((root) => [
      ...(shell.path(root) === shell.project ? gitFilesReaching(shell, root, expression, action) : []),
      `${root}/${entry}`,
      ...(entry !== DESCENDANTS && shell.path(root) === '/' ? [`/${DESCENDANTS}`] : []),
    ]);
  for (let index = 0; index < expression.length; index++) {
    const word = expression[index] ?? '';
    if (among(word, '--help -help --version') || (index === 0 && among(word, '-false -quit'))) return;
    if (NARROWING.test(word)) {
      const negated = among(expression[index - 1], '! -not') || expression[index + 2] === '-prune';
      const value = word === '-empty' ? '' : (expression[++index] ?? '');
      if (/^-i?name$/.test(word) && !negated) entry = value === '*' ? entry : asGlob(value);
      else if (entry === DESCENDANTS) entry = UNKNOWN;
    } else if (/^-x?type$/.test(word) && !among(expression[index + 1], 'f d')) {
      entry = UNKNOWN;
    } else if (among(word, '-o -or') && !expression.includes('(') && expression[index - 1] !== '-prune') {
      entry = DESCENDANTS;
    } else if (/^-f(?:print|ls)/.test(word)) {
      shell.write(expression[++index] ?? '', UNKNOWN);
    } else if (among(word, '-print -print0')) {
      printed = index;
    } else if (word === '-printf') {
      index++;
    } else if (word === '-delete') {
      for (const path of found(index)) shell.alter('delete', path, false);
    } else if (among(word, EXEC)) {
      const length = expression
        .slice(index + 1)
        .findIndex((each, at, all) => each === ';' || (each === '+' && all[at - 1] === '{}'));
      if (length < 0) return;
      const command = expression.slice(index + 1, index + 1 + length);
      for (const path of found(index)) shell.spawn().run(command.map((each) => fillIn(each, '{}', path)));
      index += command.length + 1;
      acted = true;
    }
  }
  if (!acted) shell.print(`${found(printed).join('\n')}\n`);
};

function fillIn(word: string, placeholder: string, value: string): string {
  return word.split(placeholder, 16).join(value);
}

const xargs = withOptions(
  '-I -J -n -P -L -s -d -E -a -j --max-args --max-procs --delimiter --arg-file --jobs --halt --timeout',
  (shell, options, name) => {
    const inline = options.operands.indexOf(':::');
    const command = inline < 0 ? options.operands : options.operands.slice(0, inline);
    const input =
      inline < 0 ? shell.read(options.value('-a --arg-file') ?? '-') : options.operands.slice(inline + 1).join('\n');
    const implied = options.has('-i --replace') || name === 'parallel';
    const placeholder = options.value('-I -J --replace') ?? (implied && command.join(' ').includes('{}') ? '{}' : '');
    const lines = listed(shell, input);
    const run = (argv: readonly string[]): boolean =>
      shell.spawn(TERMINAL).run(command.length > 0 ? argv : ['echo', ...argv]);
    if (name === 'parallel') {
      const template = command.join(' ') + (placeholder ? '' : ' {}');
      const quoted = (line: string): string => (command.length > 0 ? `'${line.replaceAll("'", '')}'` : line);
      for (const line of options.has('--dry-run') ? [] : lines) {
        shell.spawn(TERMINAL).source(fillIn(template, placeholder || '{}', quoted(line)));
      }
    } else if (placeholder) for (const line of lines) run(command.map((word) => fillIn(word, placeholder, line)));
    else if (lines.length > 0 || !options.has('-r --no-run-if-empty')) {
      run([
        ...command,
        ...(options.has('-0 -d --null --delimiter') ? lines : lines.flatMap((line) => splitQuoted(shell, line))),
      ]);
    }
  },
  'leading',
);

/** Programs that hand lists of files to other programs. */
export const FINDERS: Models = {
  'find gfind': find,
  'xargs parallel': xargs,
  ls: withOptions('', (shell, options) => {
    const [operand = UNKNOWN] = options.operands;
    const plain = options.has('-d') || (operand.includes(GLOB) && isKnown(operand));
    shell.print(plain ? `${options.operands.join('\n')}\n` : UNKNOWN);
  }),
};
