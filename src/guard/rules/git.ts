import type { Effect, GitEffect, Place } from '../effects.ts';
import { GLOB, isKnown } from '../marks.ts';
import { among, Options } from '../options.ts';
import {
  asGlob,
  baseName,
  fromHome,
  isBelow,
  isSystemDirectory,
  names,
  resolvePath,
  wholeDirectory,
} from '../paths.ts';
import type { Rule } from './rule.ts';

const HISTORY = ['objects', 'refs', 'logs', 'packed-refs', 'reftable'];
const FILTER_VALUED = `-d --path --path-glob --path-regex --path-rename --paths-from-file --replace-text --replace-message \
--mailmap --refs --source --target --subdirectory-filter --tag-rename --tree-filter --index-filter --env-filter \
--msg-filter --parent-filter --commit-filter --tag-name-filter --strip-blobs-with-ids --to-subdirectory-filter \
${'message commit blob name email filename refname tag reset'.replace(/\w+/g, '--$&-callback')}`;
const AT_ONCE = /^(?:now|all|0|0\.\w+(?:\.ago)?)$/i;

/** A test of one of these git commands. `valued` lists its options that take a value. */
function git(commands: string, valued: string, test: (options: Options, effect: GitEffect, place: Place) => boolean) {
  return (effect: Effect, place: Place): boolean => {
    if (effect.kind !== 'git' || !among(effect.command, commands)) return false;
    const options = new Options(effect.args, valued);
    return !options.asksForHelp && !options.has('-h') && test(options, effect, place);
  };
}

/** Whether the pathspec covers the whole project. `.` does, unless the call is known to be in a subdirectory. */
function isProjectWide(pathspec: string, cwd: string, { root, home }: Place): boolean {
  if (/^:(?:\/|\(top\))?[.*]?$/.test(pathspec.replaceAll(GLOB, ''))) return true;
  const path = wholeDirectory(resolvePath(cwd, asGlob(pathspec.slice(0, 1024))));
  const inProject = isBelow(path, root) && fromHome(root, home) !== '~' && !isSystemDirectory(root);
  return path === root || (!inProject && (path === cwd || path === '..' || isBelow(cwd, path)));
}

const forcesPush = git('push', '-o --push-option --repo --receive-pack --exec', (options, { config }) => {
  if (options.has('-n --dry-run')) return false;
  if ([...config].some(([key, value]) => /^remote\..*\.(?:mirror=true|push=\+)/.test(`${key}=${value}`))) return true;
  if (options.has('-f --force') || options.has('--mirror')) return true;
  const leases = options.given.filter(({ name }) => name.startsWith('--force-w'));
  const branch = (ref: string): string => ref.replace('refs/heads/', '');
  const leased = (ref: string): boolean =>
    !options.has('--no-force-with-lease') &&
    leases.some(({ value }) => value === undefined || branch(value.split(':')[0] ?? '') === branch(ref));
  return options.operands.some(
    (refspec) => refspec.startsWith('+') && !leased(refspec.slice(1).split(':').at(-1) ?? ''),
  );
});

const cleansAll = git('clean', '-e --exclude', (options, { config, cwd }, place) => {
  const forced = options.has('-f --force') || among(config.get('clean.requireforce')?.toLowerCase(), 'false no off 0');
  if (!forced || options.has('-n --dry-run') || options.has('-i --interactive')) return false;
  return (options.operands.length > 0 ? options.operands : ['.']).some((path) => isProjectWide(path, cwd, place));
});

/** Whether git writes a repository's files into a folder where nobody edits them, as a deployment does. */
function isExport({ workTree, gitDir, cwd }: GitEffect, { root, home }: Place): boolean {
  if (!workTree?.startsWith('/') || !isKnown(workTree)) return false;
  const holds = (path: string | undefined): boolean => path === workTree || isBelow(path ?? '', workTree);
  if ([root, cwd, gitDir].some(holds) || fromHome(workTree, home) === '~') return false;
  // If the project's folder is unknown, any folder in a home directory may be the project.
  return root !== '.' || !fromHome(workTree, home).startsWith('~') || Boolean(gitDir?.startsWith('/'));
}

const discardsAll = git(
  'checkout restore switch',
  '-b -B -c -C -s --source --orphan --conflict',
  (options, effect, place) => {
    const { operands, beforeDashes = operands.length } = options;
    if (options.has('-p --patch') || options.has('--pathspec-from-file') || isExport(effect, place)) return false;
    if (effect.command === 'switch') {
      return (
        options.has('-f --force --discard-changes') &&
        operands.length <= 1 &&
        (operands.length > 0 || options.has('-c -C -d --detach --orphan'))
      );
    }
    if (effect.command === 'restore' && options.has('-S --staged') && !options.has('-W --worktree')) return false;
    if (operands.some((path) => isProjectWide(path, effect.cwd, place))) return true;
    // `checkout --force` with one operand changes branch, unless the operand looks like a file.
    const namesPaths = operands.length > Math.min(beforeDashes, 1) || /\.[a-z]+$/i.test(operands[0] ?? '');
    return effect.command === 'checkout' && options.has('-f --force') && !namesPaths;
  },
);

const destroysRecovery = git('gc prune reflog', '--expire --expire-unreachable', (options, { command, config }) => {
  const atOnce = (...times: (string | undefined)[]): boolean => times.some((time) => AT_ONCE.test(time ?? ''));
  if (options.has('-n --dry-run')) return false;
  if (command === 'prune') return atOnce(options.value('--expire'));
  const [expiry, unreachable] = [config.get('gc.reflogexpire'), config.get('gc.reflogexpireunreachable')];
  if (command === 'gc') {
    const pruning =
      options.has('--no-prune') && !options.has('--prune')
        ? undefined
        : (options.value('--prune') ?? config.get('gc.pruneexpire'));
    return atOnce(pruning, expiry, unreachable);
  }
  const times = [options.value('--expire') ?? expiry, options.value('--expire-unreachable') ?? unreachable];
  return options.operands[0] === 'expire' && atOnce(...times);
});

function damagesMetadata(effect: Effect, _: Place, all: readonly Effect[]): boolean {
  if (effect.kind !== 'delete' && effect.kind !== 'write') return false;
  const entry = /\.git\/(?:modules\/[^/]+\/)?([^/]+)/.exec(effect.path)?.[1];
  if (entry === 'HEAD') return effect.kind === 'delete';
  if (entry !== undefined) return !effect.path.endsWith('.lock') && HISTORY.some((name) => names(asGlob(entry), name));
  if (!effect.tree || !names(baseName(effect.path), '.git') || effect.path.includes('node_modules/')) return false;
  // Dropping the history of a directory that was made a moment ago loses nothing.
  const directory = resolvePath(effect.path, '..');
  const index = all.indexOf(effect);
  return !all.slice(Math.max(0, index - 256), index).some((earlier) => madeBy(earlier) === directory);
}

function madeBy(effect: Effect): string | undefined {
  if (effect.kind === 'write') return effect.path;
  if (effect.kind !== 'git' || effect.command !== 'clone') return undefined;
  const { operands } = new Options(effect.args.slice(0, 16), '-b --branch --depth');
  return resolvePath(effect.cwd, operands[1] ?? baseName(operands[0] ?? '').replace(/\.git$/, ''));
}

export const GIT_RULES = {
  'git-force-push': {
    reason: 'The call would force-push, which can overwrite commits on the remote.',
    saferWay: 'Push with --force-with-lease, or to a new branch.',
    blocks: forcesPush,
  },
  'git-hard-reset': {
    reason: 'The call would throw away uncommitted work with a hard reset.',
    saferWay: 'Use git stash first, or git reset --keep.',
    blocks: git(
      'reset',
      '',
      (options) => options.has('--hard') && !among(options.given.at(-1)?.name, '--soft --mixed --keep'),
    ),
  },
  'git-clean-force': {
    reason: 'The call would delete every untracked file in the project.',
    saferWay: 'List them with git clean -n, then name the paths to remove.',
    blocks: cleansAll,
  },
  'git-worktree-discard': {
    reason: 'The call would throw away every uncommitted change in the project.',
    saferWay: 'Name the files to restore, or use git stash.',
    blocks: discardsAll,
  },
  'git-rewrite-force': {
    reason: 'The call would rewrite history with the safety check off.',
    saferWay: 'Run the filter in a fresh clone, without --force.',
    blocks: git(
      'filter-branch filter-repo',
      FILTER_VALUED,
      (options) => options.has('-f --force') && !options.has('--dry-run --analyze'),
    ),
  },
  'git-metadata': {
    reason: 'The call would delete the project folder or its repository, or damage the objects, refs or logs.',
    saferWay: 'Name the files to delete, or use git commands, whose changes can be undone.',
    blocks: damagesMetadata,
  },
  'git-recovery-destroy': {
    reason: 'The call would erase the data that git needs to recover lost commits.',
    saferWay: 'Run plain git gc, which keeps recent objects.',
    blocks: destroysRecovery,
  },
} satisfies Record<string, Rule>;
