import { derivedFrom, Origin, UNKNOWN } from '../marks.ts';
import { among, Options } from '../options.ts';
import { baseName, matchesPattern, resolvePath } from '../paths.ts';
import { send } from '../shell/channels.ts';
import { exported } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { listed, type Model, type Models, splitQuoted, withOptions } from './model.ts';
import { remoteHost } from './network.ts';

const TAR_COMMANDS = '-I -F --use-compress-program --to-command --info-script --new-volume-script --rsh-command';
const TAR_VALUED = `${TAR_COMMANDS} -f -C -T -X -b -g -H -N --file --directory --files-from --exclude --exclude-from \
--add-file --checkpoint-action --transform --owner --group --mode --mtime --format`;

/** In tar's old style the letters come first and their values follow in order. */
function withDashes([first = '', ...rest]: readonly string[]): string[] {
  if (!/^[a-zA-Z]{1,16}$/.test(first)) return [first, ...rest];
  const options = [...first].flatMap((letter) => [
    `-${letter}`,
    ...rest.splice(0, among(`-${letter}`, TAR_VALUED) ? 1 : 0),
  ]);
  return [...options, ...rest];
}

function pack(shell: Shell, members: readonly string[], depth: 'flat' | 'tree' | 'links'): string {
  const read = (member: string): string =>
    depth === 'flat' ? shell.read(member) : shell.readTree(member, depth === 'links');
  return derivedFrom(members.map(read).join(''));
}

const tar: Model = (shell, args) => {
  const preset = splitQuoted(shell, exported(shell, 'TAR_OPTIONS') ?? '');
  const options = new Options([...preset, ...withDashes(args)], TAR_VALUED);
  if (options.asksForHelp) return;
  const actions = options.values('--checkpoint-action').filter((action) => action.startsWith('exec='));
  for (const command of [...options.values(TAR_COMMANDS), ...actions.map((action) => action.slice('exec='.length))]) {
    shell.system(command);
  }
  const archive = options.value('-f --file') ?? exported(shell, 'TAPE') ?? '-';
  const host = options.has('--force-local') ? undefined : remoteHost(archive);
  const directory = options.values('-C --directory').reduce(resolvePath, '.');
  if (!options.has('-c -r -u -A --create --append --update --concatenate')) {
    if (options.has('-O --to-stdout'))
      shell.print(derivedFrom(shell.load(archive), host ? Origin.remote : Origin.decoded));
    else shell.print(UNKNOWN);
    if (options.has('-x --extract')) shell.touch(`${directory}/${UNKNOWN}`);
    return;
  }
  const lists = options.values('-T --files-from').flatMap((list) => listed(shell, shell.read(list)));
  const exclusions = options.values('--exclude');
  const excluded = (name: string): boolean =>
    exclusions.some((pattern) => {
      shell.machine.meter.spend(1 + (pattern.length * name.length) / 64);
      return matchesPattern(pattern, name) || matchesPattern(pattern, baseName(name));
    });
  const members = [...options.operands, ...options.values('--add-file'), ...lists]
    .filter((name) => !excluded(name))
    .map((name) => resolvePath(directory, name));
  const depth = options.has('-h --dereference') ? 'links' : 'tree';
  const patterns = pack(shell, options.values('-X --exclude-from'), 'flat');
  const packed =
    patterns + pack(shell, members, options.has('--no-recursion') && !options.has('--recursion') ? 'flat' : depth);
  if (options.has('--remove-files')) for (const member of members) shell.alter('vacate', member, true);
  if (host) send(shell.machine, host, packed);
  else shell.write(archive, packed, options.has('-c --create') ? 'write' : 'append');
};

const zip: Model = (shell, args) => {
  const excluded = args.findIndex((arg) => among(arg, '-x --exclude'));
  const options = new Options(excluded < 0 ? args : args.slice(0, excluded), '-P -b -n -t -TT --unzip-command');
  for (const command of options.values('-TT --unzip-command')) shell.system(command);
  const [archive = '-', ...named] = options.operands;
  const members = options.has('-@ --names-stdin') ? [...named, ...listed(shell, shell.input())] : named;
  if (options.asksForHelp || options.has('-d')) return;
  const packed = pack(
    shell,
    members,
    options.has('-y --symlinks') ? 'tree' : options.has('-r --recurse-paths') ? 'links' : 'flat',
  );
  if (options.has('-m --move')) for (const member of members) shell.alter('vacate', member, options.has('-r'));
  shell.write(archive, packed, 'append');
  if (!/[.-]/.test(archive)) shell.write(`${archive}.zip`, packed, 'append');
};

function compressor(extension: string): Model {
  return withOptions('-S -T -o --suffix', (shell, options, name) => {
    const unpacks = /un|cat$/.test(name) || options.has('-d --decompress');
    if (options.has('-t -l --test --list')) return;
    const prints = name.endsWith('cat') || options.has('-c --stdout');
    for (const file of options.operands.length > 0 ? options.operands : ['-']) {
      const suffix = options.value('-S --suffix') ?? extension;
      const output = options.value('-o') ?? (unpacks ? file.replace(/\.\w+$/, '') : file + suffix);
      shell.write(prints || file === '-' ? '-' : output, derivedFrom(shell.read(file), unpacks ? Origin.decoded : 0));
    }
  });
}

export const ARCHIVES: Models = {
  'tar gtar bsdtar': tar,
  zip,
  unzip: withOptions('-d -P', (shell, options) => {
    shell.print(options.has('-p') ? derivedFrom(shell.load(options.operands[0] ?? '-'), Origin.decoded) : UNKNOWN);
  }),
  '7z 7za 7zz rar ar jar': withOptions('', (shell, options) => {
    const [verb = '', archive = '-', ...members] = options.operands;
    if (/^[acqru]/.test(verb)) shell.write(archive, pack(shell, members, 'links'), 'append');
  }),
  cpio: withOptions('-H -F -O', (shell, options) => {
    if (!options.has('-o --create')) return;
    shell.write(options.value('-F -O') ?? '-', pack(shell, listed(shell, shell.input()), 'flat'));
  }),
  'gzip gunzip zcat pigz': compressor('.gz'),
  'bzip2 bunzip2 bzcat': compressor('.bz2'),
  'xz unxz xzcat': compressor('.xz'),
  'lzma unlzma lzcat': compressor('.lzma'),
  'lz4 unlz4 lz4cat': compressor('.lz4'),
  brotli: compressor('.br'),
  lzip: compressor('.lz'),
  'zstd unzstd zstdcat': compressor('.zst'),
};
