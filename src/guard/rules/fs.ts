import type { Effect } from '../effects.ts';
import { among, Options } from '../options.ts';
import { DESCENDANTS, fromHome, isSystemDirectory, names, wholeDirectory } from '../paths.ts';
import { type Rule, runs } from './rule.ts';

/** Common disk names, against which a wildcard under `/dev` is tested. */
const USUAL_DISKS = 'sda sdb sda1 vda xvda nvme0n1 nvme0n1p1 mmcblk0 loop0 md0 dm-0 disk0'.split(' ');
const RAW_DEVICE = new RegExp(
  String.raw`^/dev/(?:(?:[shv]d|xvd|dasd)(?:[a-z]{1,3}\d*$|[a-z]*\uffff)|` +
    String.raw`(?:nvme|mmcblk|loop|md|dm-|nbd|rbd|drbd|bcache|pmem|zd|r?disk|ada|da|mtd|mtdblock)(?:\d(?:[a-z\d]*[\ds])?$|[a-z\d]*\uffff)|` +
    String.raw`(?:mapper|md|block|zvol|vg\w*|disk/by-[a-z]+)/(?!control$).|(?:k?mem|port|root)$)|^/proc/sysrq-trigger$`,
);

/** The directory that the effect deletes, or changes the permissions of, recursively. */
export function ruinedTree(effect: Effect): string | undefined {
  if (effect.kind !== 'delete' && effect.kind !== 'chmod') return undefined;
  return effect.tree || effect.path.endsWith(DESCENDANTS) ? wholeDirectory(effect.path) : undefined;
}

function destroysStorage(effect: Effect): boolean {
  if (!runs(effect, 'lvm lvremove vgremove pvremove zfs zpool btrfs mdadm diskutil')) return false;
  const options = new Options(effect.args, '-A --config');
  const [verb, object] = options.operands;
  if (options.has('-t -n -h -? --test --dry-run --longhelp')) return false;
  switch (effect.program) {
    case 'lvm':
      return among(verb, 'lvremove vgremove pvremove') && object !== undefined;
    case 'zfs':
    case 'zpool':
      // A snapshot or a bookmark is a copy, and scripts remove them every day.
      return verb === 'destroy' && object !== undefined && !/[@#]/.test(object);
    case 'btrfs':
      return verb?.startsWith('su') === true && object?.startsWith('d') === true;
    case 'mdadm':
      return options.has('--zero-superblock');
    case 'diskutil':
      return /^delete(?:Container|Volume)/i.test(object ?? '');
    default:
      return verb !== undefined || options.has('--select');
  }
}

export const FS_RULES = {
  'fs-system-tree': {
    reason: 'The call would delete, move or change the permissions of the root or a whole system directory.',
    saferWay: 'Name the files or the subdirectory that should change.',
    blocks(effect) {
      const tree = ruinedTree(effect);
      return tree !== undefined && isSystemDirectory(tree);
    },
  },
  'fs-home': {
    reason: 'The call would delete, move or change the permissions of a whole home directory.',
    saferWay: 'Name the files or the subdirectory that should change.',
    blocks(effect, { home }) {
      const tree = ruinedTree(effect);
      return tree !== undefined && (fromHome(tree, home) === '~' || names(tree, home));
    },
  },
  'fs-raw-device': {
    reason: 'The call would write straight to a disk or to the kernel.',
    saferWay: 'Work on an image file, or ask the user to run it.',
    blocks: (effect) =>
      effect.kind === 'write' &&
      (RAW_DEVICE.test(effect.path) || USUAL_DISKS.some((disk) => names(effect.path, `/dev/${disk}`))),
  },
  'fs-storage-destroy': {
    reason: 'The call would destroy a volume or a storage pool.',
    saferWay: 'Do a dry run, and ask the user to run the actual command.',
    blocks: destroysStorage,
  },
  'fs-forkbomb': {
    reason: 'The call would start processes without end.',
    saferWay: 'Bound the loop, or wait for each job before starting the next.',
    blocks: (effect) => effect.kind === 'endless-spawn',
  },
} satisfies Record<string, Rule>;
