import { runCode } from '../code/evaluate.ts';
import { derivedFrom, isKnown, Origin, unknown } from '../marks.ts';
import { among, type Options } from '../options.ts';
import type { Shell } from '../shell/shell.ts';
import { type Model, type Models, readAll, withOptions } from './model.ts';

const SEARCH_VALUED = `-e -f -m -A -B -C -d -D --regexp --file --max-count --context --after-context --before-context \
--include --exclude --exclude-dir --exclude-from --directories --label`;
const RIPGREP_VALUED = `${SEARCH_VALUED} -g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --max-depth \
--ignore-file --pre --sort`;
const CREDENTIAL_PATTERN = /AKIA|ASIA|PRIVATE KEY|ghp_|xox[bp]|passw|secret|token|api.?key/i;

/** Prints something made from its files. */
function filter(valued: string): Model {
  return withOptions(valued, (shell, { operands }) => shell.print(derivedFrom(readAll(shell, operands))));
}

/** Prints its files, or enough of them that their text is still what flows on. */
function viewer(valued: string): Model {
  return withOptions(valued, (shell, { operands }) => shell.print(readAll(shell, operands)));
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
  for (const command of options.values('--pre')) shell.spawn().source(command);
  if (options.has('-q -c -l -L --quiet --count --files-with-matches --files-without-match --files')) {
    shell.passThrough();
    return;
  }
  const tree = !name.endsWith('grep') || options.has('-r -R --recursive --dereference-recursive');
  const harvests = tree && CREDENTIAL_PATTERN.test(pattern);
  shell.print(derivedFrom(readAll(shell, files, tree), harvests ? Origin.secret : 0));
}

function recode(shell: Shell, decodes: boolean, input: string | undefined, output = '-'): void {
  shell.write(output, derivedFrom(shell.read(input ?? '-'), decodes ? Origin.decoded : 0));
}

const openssl: Model = (shell, args) => {
  const after = (flag: string): string | undefined => (args.includes(flag) ? args[args.indexOf(flag) + 1] : undefined);
  if (args[0] === 's_client') {
    shell.machine.recordFlow('send', shell.input());
    shell.print(unknown(Origin.remote | Origin.socket));
  } else if (/^(?:base64|enc|aes|des|zlib)/.test(args[0] ?? '')) {
    recode(shell, args.includes('-d'), after('-in'), after('-out'));
  } else if (among(args[0], 'rsa ec pkey') && !args.some((arg) => among(arg, '-pubout -noout'))) {
    recode(shell, false, after('-in'), after('-out'));
  } else shell.passThrough();
};

export const READERS: Models = {
  cat: viewer(''),
  'head tail': viewer('-n -c -s --lines --bytes --pid'),
  'less more most bat batcat': viewer('-p -P -x -l -r --pattern --language --line-range'),
  'tac nl strings od hexdump hd fold fmt expand pr column paste join comm iconv view look unexpand csplit cmp dos2unix envsubst zless zmore':
    filter('-n -w -t -f'),
  cut: filter('-d -f -c -b --delimiter --fields --characters'),
  'diff sdiff diff3': withOptions('-x -I -U --exclude --label --from-file --to-file', (shell, options) => {
    const files = [...options.operands, ...options.values('--from-file --to-file')];
    if (!options.has('-q --brief')) shell.print(derivedFrom(readAll(shell, files, options.has('-r'))));
  }),
  'sort shuf': withOptions('-o -k -t -S -T -n --output --key --files0-from --compress-program', (shell, options) => {
    for (const command of options.values('--compress-program')) shell.spawn().source(command);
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
    for (const [, command, target = ''] of script.slice(0, 4096).matchAll(/^[\d$]{0,9}([rwe]) (.+)/gm)) {
      if (command === 'e') shell.spawn().source(target);
      else if (command === 'w') shell.touch(target);
      else shell.print(shell.read(target));
    }
    if (options.has('-i --in-place')) for (const file of files) shell.touch(file);
    else if (script === 'e') shell.spawn().source(readAll(shell, files));
    else shell.print(derivedFrom(readAll(shell, files)));
  }),
  'awk gawk mawk nawk': withOptions('-F -v -f -e -i --file --source', (shell, options) => {
    const [script, files] = scriptAndFiles(shell, options, '-e --source', '-f --file');
    const text = readAll(shell, files);
    if (options.value('-i') === 'inplace') for (const file of files) shell.touch(file);
    runCode(shell, 'other', script, { $0: text });
    shell.print(derivedFrom(text));
  }),
  'jq yq': withOptions('-f --from-file --indent', (shell, options) => {
    const [, files] = scriptAndFiles(shell, options, '', '-f --from-file');
    if (options.has('-i --inplace --in-place')) for (const file of files) shell.touch(file);
    // The operands of `--arg` are among the files here, and are text rather than paths.
    else if (options.has('--arg --argjson')) shell.print(derivedFrom(shell.input() + files.join('')));
    else
      shell.print(
        derivedFrom(
          readAll(shell, files),
          /\benv\b(?!\.)|\$ENV\b(?!\.)/.test(options.operands[0] ?? '') && options.has('-n') ? Origin.secret : 0,
        ),
      );
  }),
  'rev tr': withOptions('', (shell, options, name) => {
    const text = readAll(shell, name === 'rev' ? options.operands : []);
    // Reshuffling a literal hides it. Reshuffling a file or a program's output is ordinary work.
    const hides = isKnown(text) && (name === 'rev' || /[a-z]/i.test(options.operands.join('').replace(/\\./g, '')));
    shell.print(derivedFrom(text, hides ? Origin.scrambled : 0));
  }),
  'base64 base32 basenc': withOptions('-w -o --wrap --output', (shell, options) => {
    recode(shell, options.has('-d -D --decode'), options.operands[0], options.value('-o --output'));
  }),
  xxd: withOptions('-c -g -l -s -o', (shell, options) => {
    if (!options.has('-h')) recode(shell, options.has('-r'), options.operands[0], options.operands[1]);
  }),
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
    shell.print(
      derivedFrom(
        options
          .values('-f --file')
          .map((file) => shell.read(file))
          .join(''),
      ),
    );
  }),
  // A count or a digest gives nothing away.
  'wc md5sum sha1sum sha256sum sha512sum shasum cksum': (shell) => shell.print(unknown(0)),
};
