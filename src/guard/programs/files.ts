import { posix } from 'node:path';
import { derivedFrom, UNKNOWN } from '../marks.ts';
import { among, type Options, splitAt } from '../options.ts';
import { baseName, resolvePath } from '../paths.ts';
import { secrecyOf } from '../secret-files.ts';
import type { Shell } from '../shell/shell.ts';
import { type Model, type Models, withOptions } from './model.ts';

const COPY_VALUED = '-t -S -m -o -g --target-directory --suffix --mode --owner --group';

/** The destination may or may not be a directory, so both readings are returned unless its spelling decides. */
function destinations(source: string, destination: string): string[] {
  const inside = `${destination}/${baseName(source)}`;
  return /(?:^|\/)\.{0,2}$/.test(destination) ? [inside] : [destination, inside];
}

export function copy(shell: Shell, source: string, destination: string, tree: boolean, mode?: 'append'): void {
  const { machine } = shell;
  const [target = destination, ...others] = destinations(source, destination);
  const secrecy = (name: string): string | undefined => secrecyOf(shell.path(name), false, machine.place.home);
  // A backup such as `.env.bak` is as well guarded as the original, so nothing is disclosed.
  const text = secrecy(source) === 'env' && secrecy(target) === 'env' ? shell.load(source) : shell.read(source, tree);
  for (const name of [target, ...others]) {
    shell.write(name, text, mode);
    if (tree) machine.copyTree(shell.path(source), shell.path(name));
  }
  if (/^(?:\/usr)?\/s?bin\/[^/]+$/.test(source)) machine.links.set(shell.path(target), source);
}

export function move(shell: Shell, source: string, destination: string): void {
  const path = shell.path(source);
  if (/^\/dev\/(?:null|zero|full)\b/.test(destination)) return;
  const text = shell.open(source, 'tree').read(false);
  const secret = among(secrecyOf(path, true, shell.machine.place.home), 'env keys');
  for (const name of destinations(source, destination)) {
    shell.machine.links.delete(resolvePath(shell.cwd, name));
    shell.write(name, text);
    shell.machine.copyTree(path, shell.path(name));
  }
  shell.alter('vacate', source, true);
  // A secret file stays secret under its new name.
  for (const name of secret ? destinations(source, destination) : []) shell.machine.links.set(shell.path(name), path);
}

function link(shell: Shell, source: string, destination: string, symbolic: boolean): void {
  const [name = destination] = destinations(source, destination);
  const path = resolvePath(shell.cwd, name);
  const target = shell.path(symbolic ? resolvePath(posix.dirname(path), source) : source);
  shell.machine.links.delete(path);
  shell.write(name, symbolic ? UNKNOWN : shell.load(source));
  shell.machine.links.set(path, target);
}

function eachSource(act: (shell: Shell, source: string, destination: string, options: Options) => void): Model {
  return withOptions(COPY_VALUED, (shell, options) => {
    const directory = options.value('-t --target-directory');
    const sources = [...options.operands];
    const last = directory === undefined && sources.length > 1 ? sources.pop() : `${directory ?? '.'}/`;
    for (const source of sources) act(shell, source, `${last}${sources.length > 1 ? '/' : ''}`, options);
  });
}

/** Writes to its operands if `writes` says that these options make it do so. */
function overwrites(writes: (options: Options) => boolean, valued = ''): Model {
  return withOptions(valued, (shell, options) => {
    if (writes(options) && !options.has('-h')) for (const operand of options.operands) shell.touch(operand);
  });
}

/** Like `overwrites`, for a program that takes a subcommand. */
function overwritesOn(verbs: string): Model {
  return overwrites(({ operands }) => operands.some((operand) => among(operand, verbs)));
}

export const FILES: Models = {
  'rm unlink rmdir srm': withOptions('', (shell, options, name) => {
    const tree = name !== 'rmdir' && options.has('-r -R --recursive');
    for (const operand of options.operands) shell.alter('delete', operand, tree);
  }),
  'rimraf trash trash-put': withOptions('', (shell, { operands }) => {
    for (const operand of operands) shell.alter('delete', operand, true);
  }),
  'chmod chown chgrp chattr setfacl': withOptions('--reference --from', (shell, options) => {
    // The mode or owner is treated as one more path, which is harmless.
    for (const operand of options.operands) shell.alter('chmod', operand, options.has('-R --recursive'));
  }),
  touch: withOptions('-d -t -r --date --reference', (shell, { operands }) => {
    for (const operand of operands) {
      shell.alter('chmod', operand, false);
      shell.machine.append(shell.path(operand), `\n${UNKNOWN}\n`);
    }
  }),
  mkdir: overwrites((options) => !options.has('-p --parents'), '-m --mode'),
  'cp install': eachSource((shell, source, destination, options) => {
    if (options.has('-s --symbolic-link')) link(shell, source, destination, true);
    else if (!options.has('-d') || options.has('-r -R -a')) {
      const mayKeep = options.has('-n -u -i --no-clobber --update');
      copy(shell, source, destination, options.has('-r -R -a --recursive --archive'), mayKeep ? 'append' : undefined);
    }
  }),
  mv: eachSource(move),
  'ln link': eachSource((shell, source, destination, options) => {
    link(shell, source, destination, options.has('-s --symbolic'));
  }),
  'tee sponge': withOptions('', (shell, options) => {
    const text = shell.input();
    for (const operand of options.operands) shell.write(operand, text, options.has('-a --append') ? 'append' : 'write');
    shell.print(text);
  }),
  'dd dcfldd': withOptions('', (shell, { operands }) => {
    const settings = new Map(operands.map((operand) => splitAt(operand, '=')));
    shell.write(settings.get('of') ?? '-', shell.read(settings.get('if') ?? '-'));
  }),
  split: withOptions('-b -l -n -a -C --filter', (shell, options) => {
    const [input = '-', prefix = 'x'] = options.operands;
    for (const command of options.values('--filter')) shell.system(command);
    shell.write(`${prefix}aa`, derivedFrom(shell.read(input)));
  }),
  'mkfifo mknod': withOptions('-m', (shell, { operands }) => {
    for (const operand of operands) shell.machine.fifos.add(shell.path(operand));
  }),
  shred: withOptions('-n -s --iterations --size --random-source', (shell, { operands }) => {
    for (const operand of operands) {
      if (shell.path(operand).startsWith('/dev/')) shell.write(operand, UNKNOWN);
      else shell.alter('delete', operand, false);
    }
  }),
  'truncate fallocate': withOptions('-s -r -l --size --reference', (shell, options) => {
    for (const file of options.operands) shell.write(file, '', options.value('-s --size') === '0' ? 'write' : 'append');
  }),
  'vi vim nvim nano ed ex emacs': withOptions('-c -u', (shell, { operands }) => {
    for (const operand of operands) shell.write(operand, derivedFrom(shell.read(operand)));
  }),
  'sqlite3 sqlite': withOptions('-cmd -separator -init', (shell, { operands: [database, ...sql] }) => {
    const changes = /\b(?:insert|update|delete|drop|alter|replace|create)\b/i.test(sql.join(' ') + shell.input(false));
    if (database && changes) shell.touch(database);
    shell.print(UNKNOWN);
  }),
  'mkfs mke2fs mkswap mkntfs newfs blkdiscard': overwrites((options) => !options.has('-n -V --dry-run --test'), '-L'),
  'mkfs.xfs mkfs.btrfs mkfs.fat mkfs.vfat mkfs.exfat mkdosfs': overwrites((options) => !options.has('-N'), '-L -n'),
  'pvcreate pvremove': overwrites((options) => !options.has('-t --test --longhelp')),
  wipefs: overwrites((options) => options.has('-a -o --all --offset') && !options.has('-n --no-act')),
  'fdisk gdisk cfdisk sfdisk': overwrites(
    (options) =>
      !options.has('-l -d -s -J -V -F -g -n -x --list --list-details --dump --json --verify --show-size --no-act'),
  ),
  sgdisk: overwrites(
    (options) => options.has('-z -Z -o -d -n --zap --zap-all --clear --delete --new') && !options.has('-P --pretend'),
  ),
  mdadm: overwrites((options) => options.has('-C --create')),
  badblocks: overwrites((options) => options.has('-w')),
  hdparm: overwrites((options) => options.has('--security-erase --security-erase-enhanced --write-sector')),
  ddrescue: withOptions('', (shell, { operands: [, output] }) => output && shell.touch(output)),
  parted: overwritesOn('mklabel mktable mkpart rm resizepart'),
  cryptsetup: overwritesOn('luksFormat luksErase erase'),
  nvme: overwritesOn('format sanitize write-zeroes delete-ns'),
  diskutil: (shell, args) => {
    const erases = args.some((arg) => /^(?:erase|zeroDisk|randomDisk|secureErase|partitionDisk|reformat)/i.test(arg));
    if (erases) for (const arg of args) shell.touch(arg.replace(/^disk\d/, '/dev/$&'));
  },
};
