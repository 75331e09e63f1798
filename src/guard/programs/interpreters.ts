import { type Language, runCode } from '../code/evaluate.ts';
import { DOWNLOAD, derivedFrom, Origin, UNKNOWN, unknown } from '../marks.ts';
import { among, Options } from '../options.ts';
import { TERMINAL } from '../shell/channels.ts';
import { exported } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import type { Model, Models } from './model.ts';

const posixShell: Model = (shell, args, name) => {
  const flags = new Set<string>();
  const startup = [exported(shell, 'BASH_ENV')];
  let index = 0;
  for (let arg = args[0]; arg !== undefined && /^[-+]/.test(arg); arg = args[index]) {
    index++;
    if (arg === '-' || arg === '--') break;
    if (among(arg, '--version --help')) return;
    if (arg === '-o' && args[index] === 'noexec') flags.add('n');
    if (among(arg, '--rcfile --init-file')) startup.push(args[index++]);
    else if (/^[-+]\w*[oO]$/.test(arg)) index++;
    if (arg.startsWith('--')) continue;
    for (const letter of 'cns') if (arg.includes(letter)) flags[arg.startsWith('-') ? 'add' : 'delete'](letter);
  }
  if (flags.has('n')) return;
  const operands = args.slice(index);
  const fromInput = !flags.has('c') && (flags.has('s') || operands.length === 0);
  const [first = '', ...rest] = operands;
  const child = shell.spawn(fromInput ? TERMINAL : undefined);
  if (name !== 'bash' || args.includes('expand_aliases')) child.options = new Set(['expand_aliases']);
  for (const file of startup) if (file) child.source(shell.load(file));
  child.positional = fromInput ? [name, ...operands] : flags.has('c') ? (rest.length > 0 ? rest : [name]) : operands;
  child.source(flags.has('c') ? first : shell.read(fromInput ? '-' : first));
};

interface Interpreter {
  readonly language: Language;
  /** The options whose value is code. */
  readonly inline: string;
  /** The other options that take a value. */
  readonly valued?: string;
  /** With these, nothing given is run. */
  readonly idle?: string;
}

function interpreter({ language, inline, valued = '', idle = '' }: Interpreter): Model {
  return (shell, args) => {
    const options = new Options(args, `${inline} ${valued}`, 'leading');
    if (options.asksForHelp || options.has(idle)) return;
    const code = options.values(inline);
    const script = options.value('-f') ?? options.operands[0] ?? '-';
    const module = language === 'python' ? args.indexOf('-m') : -1;
    if (code.length === 0 && options.has('-m') && language === 'python') {
      shell.spawn().run(module < 0 ? [options.value('-m') ?? '', ...options.operands] : args.slice(module + 1));
      return;
    }
    if (code.length > 0 && language === 'other' && options.has('-n -p')) editOrPrint(shell, options);
    for (const file of options.values('-r --require --import')) shell.machine.recordFlow('execute', shell.load(file));
    if (code.length === 0) code.push(/^https?:\/\//.test(script) ? DOWNLOAD : shell.read(script));
    runCode(shell.spawn(), language, code.join('\n'));
    shell.passThrough();
  };
}

/** Perl and Ruby standing in for sed. */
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
  idle: '-v -c --check',
});

/** PowerShell's language is not read, only what it is given to run. */
const powershell: Model = (shell, args) => {
  const flag = args.findIndex((arg) => /^-(?:c|command|f|file|e|ec|enc\w*)$/i.test(arg));
  const kind = args[flag]?.charAt(1).toLowerCase();
  const given = flag < 0 ? (args.find((arg) => /\.ps1$|\//i.test(arg)) ?? '-') : (args[flag + 1] ?? '-');
  if (args.some((arg) => /^--?(?:version|help)$/i.test(arg))) return;
  let code = kind === 'c' && given !== '-' ? args.slice(flag + 1).join(' ') : shell.load(given);
  if (kind === 'e') code = unknown(Origin.decoded);
  if (
    /\b(?:iex|Invoke-Expression)\b/i.test(code) &&
    /\b(?:iwr|irm|Invoke-(?:Web|Rest)\w+|DownloadString)\b/i.test(code)
  ) {
    code = DOWNLOAD;
  }
  shell.machine.recordFlow('execute', code);
  shell.print(UNKNOWN);
};

export const INTERPRETERS: Models = {
  'sh bash dash ash zsh ksh mksh rbash yash fish csh tcsh': posixShell,
  'python pypy ipython': interpreter({ language: 'python', inline: '-c', valued: '-m -W -X', idle: '-V -h' }),
  'node nodejs tsx ts-node': node,
  'bun deno': (shell, [verb = '-', ...rest], name) => {
    if (verb === 'x') shell.run(['npx', ...rest]);
    else if (among(verb, 'add install remove')) shell.print(UNKNOWN);
    else node(shell, verb === 'run' ? rest : [verb === 'eval' ? '-e' : verb, ...rest], name);
  },
  'perl ruby': interpreter({ language: 'other', inline: '-e -E', valued: '-I -M -r', idle: '-c -v' }),
  php: interpreter({ language: 'other', inline: '-r', valued: '-d -c -f', idle: '-l -v -S -i -m' }),
  'lua luajit R Rscript julia osascript tclsh expect groovy': interpreter({
    language: 'other',
    inline: '-e',
    valued: '-l',
    idle: '-v',
  }),
  'pwsh powershell': powershell,
};
