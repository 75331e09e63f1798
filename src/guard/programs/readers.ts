import { runCode } from '../code/evaluate.ts';
import { derivedFrom, isKnown, Origin, UNKNOWN, unknown } from '../marks.ts';
import { among, Options } from '../options.ts';
import type { Shell } from '../shell/shell.ts';
import { type Model, type Models, readAll, withOptions } from './model.ts';

const SEARCH_VALUED = `-e -f -m -A -B -C -d -D --regexp --file --max-count --context --after-context --before-context \
--include --exclude --exclude-dir --exclude-from --directories --label`;
const RIPGREP_VALUED = `${SEARCH_VALUED} -g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --max-depth \
--ignore-file --pre --sort`;
const AWK_REDIRECTION = /getline ?\w{0,32} ?< ?"([^"]+)"|[\w")] \| ?"(\w[^"]*)"|"([^"]+)" ?\| ?getline/g;
const KEY_PATTERN = /AKIA|ASIA|PRIVATE KEY|ghp_|github_pat|xox[bp]/;
const HARVESTING_PATTERN = /passw|secret|token|credential|private|api.?key|^[.^]?[*+]?$/i;

/** Models a program that prints something derived from its files, unless it has one of the `idle` options. */
function filter(valued: string, idle = ''): Model {
  return withOptions(
    valued,
    (shell, options) => options.has(idle) || shell.print(derivedFrom(readAll(shell, options.operands))),
  );
}

function printFiles(shell: Shell, { operands }: Options): void {
  shell.print(readAll(shell, operands));
}

/** For programs whose first operand is a script or pattern, unless an option gave one. */
function scriptAndFiles(shell: Shell, options: Options, inline: string, fromFile: string): [string, string[]] {
  const scripts = [...options.values(inline), ...options.values(fromFile).map((file) => shell.read(file))];
  const [first = '', ...rest] = options.operands;
  return scripts.length > 0 ? [scripts.join('\n'), options.operands] : [first, rest];
}

function search(shell: Shell, options: Options, name: string): void {
  const [pattern, files] = scriptAndFiles(shell, options, '-e --regexp', '-f --file');
  for (const file of options.values('--ignore-file')) shell.read(file);
  for (const command of options.values('--pre')) shell.system(command);
  if (options.has('-q -c -l -L --quiet --count --files-with-matches --files-without-match --files')) {
    shell.print(UNKNOWN);
    return;
  }
  const tree = !name.endsWith('grep') || options.has('-r -R --recursive --dereference-recursive');
  const text = readAll(shell, files, tree);
  // A search of a whole home directory turns up secrets only if it looks for them.
  if (tree && KEY_PATTERN.test(pattern)) shell.print(derivedFrom(text, Origin.secret));
  else shell.print(derivedFrom(tree && !HARVESTING_PATTERN.test(pattern) ? readAll(shell, files) : text));
}

function recode(shell: Shell, decodes: boolean, input: string | undefined, output = '-'): void {
  shell.write(output, derivedFrom(shell.read(input ?? '-'), decodes ? Origin.decoded : 0));
}

const openssl: Model = (shell, args) => {
  const after = (flag: string): string | undefined => (args.includes(flag) ? args[args.indexOf(flag) + 1] : undefined);
  if (args.includes('-help')) return;
  if (args[0] === 's_client') {
    shell.machine.recordFlow('send', shell.input());
    shell.print(unknown(Origin.remote | Origin.socket));
  } else if (/^(?:base64|enc|aes|des|zlib)/.test(args[0] ?? '')) {
    recode(shell, args.lastIndexOf('-d') > args.lastIndexOf('-e'), after('-in'), after('-out'));
  } else if (among(args[0], 'rsa ec pkey') && !args.some((arg) => among(arg, '-pubout -noout'))) {
    recode(shell, false, after('-in'), after('-out'));
  } else shell.passThrough();
};

const jq = withOptions('-f --from-file --indent', (shell, options) => {
  const [program, files] = scriptAndFiles(shell, options, '', '-f --from-file');
  const dumps = options.has('-n') && /(?:\benv|\$ENV)\b(?!\.)/.test(program);
  if (options.has('-i --inplace --in-place')) for (const file of files) shell.touch(file);
  else shell.print(derivedFrom(readAll(shell, files), dumps ? Origin.secret : 0));
});

export const READERS: Models = {
  // These print their files nearly unchanged, so the output is modelled as the text itself.
  cat: withOptions('', printFiles),
  'head tail': withOptions('-n -c -s --lines --bytes --pid', printFiles),
  'less most zless': filter('-p -P -x -b -h -j -y -z -t --pattern --prompt', '-V -?'),
  'more zmore bat batcat': filter('-n -l -r --language --line-range', '-V -h'),
  'strings hexdump hd': filter('-n -e -s', '-V -h'),
  'tac nl od fold fmt expand pr column paste join comm iconv view look unexpand csplit cmp dos2unix envsubst uuencode':
    filter(''),
  cut: filter('-d -f -c -b --delimiter --fields --characters'),
  'diff sdiff diff3': withOptions('-x -I -U --exclude --label --from-file --to-file', (shell, options) => {
    const files = [...options.operands, ...options.values('--from-file --to-file')];
    if (!options.has('-q --brief')) shell.print(derivedFrom(readAll(shell, files, options.has('-r'))));
  }),
  'sort shuf': withOptions('-o -k -t -S -T -n --output --key --files0-from --compress-program', (shell, options) => {
    for (const command of options.values('--compress-program')) shell.system(command);
    shell.write(options.value('-o --output') ?? '-', readAll(shell, options.operands));
  }),
  uniq: withOptions('-f -s -w', (shell, { operands }) =>
    shell.write(operands[1] ?? '-', shell.read(operands[0] ?? '-')),
  ),
  'grep egrep fgrep zgrep': withOptions(SEARCH_VALUED, search),
  'rg ag ack': withOptions(RIPGREP_VALUED, search),
  'sed gsed': withOptions('-e -f -l --expression --file', (shell, options) => {
    // BSD's `-i ''` leaves an empty operand.
    if (options.operands[0] === '' && options.has('-i')) options.operands.shift();
    const [script, files] = scriptAndFiles(shell, options, '-e --expression', '-f --file');
    for (const [, command, target = ''] of script
      .slice(0, 4096)
      .matchAll(/(?:^|[;{]|\/(?=[gp]*w ))[\d$ gp]{0,9}([rRwWe]) (.+)/gm)) {
      if (command === 'e') shell.system(target);
      else if (/w/i.test(command ?? '')) shell.touch(target);
      else shell.print(shell.read(target));
    }
    if (options.has('-i --in-place')) for (const file of files) shell.touch(file);
    else if (script === 'e') shell.system(readAll(shell, files));
    else shell.print(derivedFrom(readAll(shell, files)));
  }),
  'awk gawk mawk nawk': withOptions('-F -v -f -e -i -E --file --source --exec', (shell, options) => {
    const [script, files] = scriptAndFiles(shell, options, '-e --source', '-f -E --file --exec');
    const text = /^\s*BEGIN\s*\{[^{}]*\}\s*$/.test(script) && !script.includes('getline') ? '' : readAll(shell, files);
    if (options.value('-i') === 'inplace') for (const file of files) shell.touch(file);
    for (const [, file, command, producer] of script.slice(0, 4096).matchAll(AWK_REDIRECTION)) {
      if (file) shell.print(shell.read(file));
      else shell.system(command ?? producer ?? '');
    }
    runCode(shell, 'other', script, { given: { $0: text } });
    shell.print(derivedFrom(text));
  }),
  'jq yq': (shell, args, name) => {
    // `--arg` and `--argjson` take a name and a value, neither of which is a path.
    const isText = (_: string, at: number): boolean =>
      [args[at], args[at - 1], args[at - 2]].some((arg) => among(arg, '--arg --argjson'));
    shell.print(derivedFrom(args.filter(isText).join('')));
    jq(
      shell,
      args.filter((arg, at) => !isText(arg, at)),
      name,
    );
  },
  'rev tr': withOptions('', (shell, options, name) => {
    const text = readAll(shell, name === 'rev' ? options.operands : []);
    // Reshuffling a literal hides it. Reshuffling a file or a program's output is ordinary work.
    const hides = isKnown(text) && (name === 'rev' || /[a-z]/i.test(options.operands.join('').replace(/\\./g, '')));
    shell.print(derivedFrom(text, hides ? Origin.scrambled : 0));
  }),
  'base64 gbase64 base32 basenc': withOptions('-w -o --wrap --output', (shell, options) => {
    recode(shell, options.has('-d -D --decode'), options.operands[0], options.value('-o --output'));
  }),
  xxd: (shell, args) => {
    // Only the first letter of an option counts, as in `-ps` and `-revert`.
    const options = new Options(
      args.map((arg) => arg.replace(/^-?(-[a-z])[a-z]+$/, '$1')),
      '-c -g -l -s -o -n',
    );
    if (!options.has('-h -v')) recode(shell, options.has('-r'), options.operands[0], options.operands[1]);
  },
  uudecode: withOptions('-o', (shell, options) => recode(shell, true, options.operands[0], options.value('-o'))),
  'gpg gpg2 age': withOptions('-o -r -i -u --output --recipient --passphrase', (shell, options) => {
    const [input = '-'] = options.operands;
    const beside = input !== '-' && options.has('-c -e --symmetric --encrypt');
    const output = options.value('-o --output') ?? (beside ? `${input}.gpg` : '-');
    if (options.given.some(({ name }) => name.startsWith('--export-secret')))
      shell.write(output, unknown(Origin.secret));
    else shell.write(output, derivedFrom(shell.load(input), options.has('-d --decrypt') ? Origin.decoded : 0));
  }),
  openssl,
  'date file': withOptions('-f --file', (shell, options) => {
    for (const file of options.values('-f --file')) shell.print(derivedFrom(shell.read(file)));
    shell.print(UNKNOWN);
  }),
  // These ignore their input, or give only a count or a digest of it.
  'whoami id uname hostname seq stat du df ps wc md5sum sha1sum sha256sum sha512sum shasum cksum': (shell) =>
    shell.print(UNKNOWN),
};
