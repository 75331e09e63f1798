import { runCode } from '../code/evaluate.ts';
import type { Language } from '../code/tokens.ts';
import { DOWNLOAD, derivedFrom, UNKNOWN } from '../marks.ts';
import { among, Options } from '../options.ts';
import { TERMINAL } from '../shell/channels.ts';
import { exported } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { setOptions } from './builtins.ts';
import { INSTALLED_COMMAND } from './launchers.ts';
import type { Model, Models } from './model.ts';
import { writtenText } from './project-scripts.ts';

const posixShell: Model = (shell, args, name) => {
  const child = shell.spawn();
  const startup = [exported(shell, 'BASH_ENV')];
  if (name !== 'bash') child.options = new Set(['expand_aliases']);
  const long = [...args];
  while (/^--./.test(long[0] ?? '')) {
    const option = long.shift();
    if (among(option, '--version --help')) return;
    if (among(option, '--rcfile --init-file')) startup.push(long.shift());
    if (option === '--emulate') long.shift();
    if (option === '--command') long.unshift('-c');
  }
  const operands = setOptions(child, long);
  if (among(operands[0], '- --')) operands.shift();
  const inline = child.options.has('c');
  const fromInput = !inline && (child.options.has('s') || operands.length === 0);
  const [first = '', ...rest] = operands;
  if (child.jump || child.options.has('D')) return;
  if (fromInput) child.descriptors.set(0, TERMINAL);
  for (const file of startup) if (file) child.source(shell.load(file));
  child.positional = fromInput ? [name, ...operands] : inline ? (rest.length > 0 ? rest : [name]) : operands;
  child.source(inline ? first : shell.read(fromInput ? '-' : first));
};

interface Interpreter {
  readonly language: Language;
  /** The options whose value is code. */
  readonly inline: string;
  /** The other options that take a value. */
  readonly valued?: string;
  /** Options with which the interpreter runs no code. */
  readonly idle?: string;
}

function interpreter({ language, inline, valued = '', idle = '' }: Interpreter): Model {
  return (shell, args) => {
    const options = new Options(args, `${inline} ${valued}`, 'leading');
    if (options.asksForHelp || options.has(`-h ${idle}`)) return;
    const code = options.values(inline);
    const script = options.value('-f') ?? options.operands[0] ?? '-';
    const module = language === 'python' ? args.indexOf('-m') : -1;
    if (code.length === 0 && options.has('-m') && language === 'python') {
      const own = writtenText(shell, `${options.value('-m')?.replaceAll('.', '/')}.py`);
      if (own) runCode(shell.spawn(), language, own);
      shell.spawn().run(module < 0 ? [options.value('-m') ?? '', ...options.operands] : args.slice(module + 1));
      return;
    }
    if (code.length > 0 && language === 'other' && options.has('-n -p')) editOrPrint(shell, options);
    for (const file of options.values('-r --require --import')) shell.machine.recordFlow('execute', shell.load(file));
    if (code.length === 0) code.push(/^https?:\/\//.test(script) ? DOWNLOAD : shell.read(script));
    if (language === 'python' && options.has('-i')) code.push(shell.input());
    runCode(shell.spawn(), language, code.join('\n'));
    shell.passThrough();
  };
}

/** Models Perl and Ruby when they are used like sed, with `-n` or `-p`. */
function editOrPrint(shell: Shell, options: Options): void {
  for (const file of options.operands) {
    if (options.has('-i')) shell.touch(file);
    else shell.print(derivedFrom(shell.read(file)));
  }
}

const node = interpreter({
  language: 'javascript',
  inline: '-e -p -pe --eval --print',
  valued: '-r --require --import --loader --input-type --env-file',
  idle: '-v -c --check --test',
});

export const INTERPRETERS: Models = {
  'sh bash dash ash hush zsh ksh mksh oksh pdksh posh rbash yash fish csh tcsh': posixShell,
  'python pypy ipython': interpreter({ language: 'python', inline: '-c', valued: '-m -W -X', idle: '-V' }),
  'node nodejs tsx ts-node': node,
  'bun deno': (shell, [verb = '-', ...rest], name) => {
    if (verb === 'x') shell.run(['npx', ...rest]);
    else if (INSTALLED_COMMAND.test((verb === 'run' ? rest[0] : verb) ?? '')) shell.run(['yarn', verb, ...rest]);
    else if (among(verb, 'add install remove')) shell.print(UNKNOWN);
    else node(shell, verb === 'run' ? rest : [verb === 'eval' ? '-e' : verb, ...rest], name);
  },
  perl: interpreter({ language: 'other', inline: '-e -E', valued: '-I -M', idle: '-c -v' }),
  'ruby irb': interpreter({ language: 'other', inline: '-e', valued: '-I -C -E -r', idle: '-c -v' }),
  php: interpreter({ language: 'other', inline: '-r -R -B -E', valued: '-d -c -f', idle: '-l -v -S -i -m --ini' }),
  'lua luajit R Rscript julia osascript tclsh expect groovy swift': interpreter({
    language: 'other',
    inline: '-e',
    valued: '-l',
    idle: '-v',
  }),
};
