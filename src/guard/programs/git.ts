import { derivedFrom, UNKNOWN } from '../marks.ts';
import { among, Options, splitAt } from '../options.ts';
import { absolute, isBelow } from '../paths.ts';
import { exported } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { type Models, splitQuoted, withOptions } from './model.ts';

const COMMAND_VARIABLES = ['GIT_SSH_COMMAND', 'GIT_PAGER', 'GIT_EDITOR', 'GIT_SEQUENCE_EDITOR', 'GIT_EXTERNAL_DIFF'];
/** An alias cannot replace one of git's own commands. */
const BUILT_IN = `status log diff show add commit fetch pull push reset clean checkout restore switch branch gc stash tag \
rebase merge clone init config remote reflog prune grep blame rm mv revert worktree describe ls-files rev-parse help`;
const COMMAND_SETTINGS = 'core.sshcommand core.pager core.editor core.fsmonitor sequence.editor diff.external';

/** The commands that a git command is told to run. */
function commandsOf(command: string, args: readonly string[]): string[] {
  if (among(command, 'rebase difftool')) return new Options(args, '-x --exec --extcmd').values('-x --exec --extcmd');
  if (command === 'filter-branch') return args.filter((_, index) => args[index - 1]?.endsWith('-filter'));
  const verb = args.indexOf(command === 'bisect' ? 'run' : 'foreach');
  if (verb < 0 || !among(command, 'bisect submodule')) return [];
  return [new Options(args.slice(verb + 1), '', 'leading').operands.join(' ')];
}

function settingsInEnvironment(shell: Shell): string[] {
  const count = Math.min(Number(exported(shell, 'GIT_CONFIG_COUNT')) || 0, 16);
  return Array.from({ length: count }, (_, at) =>
    ['KEY', 'VALUE'].map((part) => exported(shell, `GIT_CONFIG_${part}_${at}`)).join('='),
  );
}

function git(shell: Shell, options: Options): void {
  const settings = [...settingsInEnvironment(shell), ...options.values('-c')];
  const config = new Map<string, string>();
  for (const [key, value = 'true'] of settings.map((setting) => splitAt(setting, '='))) {
    config.set(key.toLowerCase(), value);
    if (among(key.toLowerCase(), COMMAND_SETTINGS)) shell.system(value);
  }
  const child = shell.spawn();
  for (const directory of options.values('-C')) child.cwd = child.path(directory || '.');
  const [command = '', ...args] = options.operands;
  const alias = among(command, BUILT_IN) ? undefined : config.get(`alias.${command.toLowerCase()}`);
  child.positional = ['git', ...args];
  if (alias?.startsWith('!')) child.source(`${alias.slice(1)} "$@"`);
  else if (alias) {
    const others = [...config].filter(([key]) => key !== `alias.${command.toLowerCase()}`);
    child.run(['git', ...others.flatMap((pair) => ['-c', pair.join('=')]), ...splitQuoted(shell, alias), ...args]);
  }
  const [workTree, gitDir] = [
    options.value('--work-tree') ?? exported(shell, 'GIT_WORK_TREE'),
    options.value('--git-dir') ?? exported(shell, 'GIT_DIR'),
  ].map((path) => path && child.path(path));
  shell.machine.record({ kind: 'git', command, args, config, cwd: child.cwd, workTree, gitDir });
  const preset = COMMAND_VARIABLES.flatMap((name) => exported(shell, name) ?? []);
  for (const source of [...preset, ...commandsOf(command, args)]) child.source(source);
  const shown = among(command, 'show cat-file') ? args.flatMap((arg) => /^[^-][^:]*:(.+)/.exec(arg)?.[1] ?? []) : [];
  if (command === 'diff' && args.includes('--no-index')) shown.push(...new Options(args).operands);
  const inProject = child.cwd === shell.project || isBelow(child.cwd, shell.project);
  if (command === 'rev-parse' && args[0] === '--show-toplevel' && inProject)
    shell.print(`${absolute(shell.project)}\n`);
  else shell.print(shown.length > 0 ? derivedFrom(shown.map((file) => child.read(file)).join('')) : UNKNOWN);
}

export const GIT: Models = {
  git: withOptions('-C -c --git-dir --work-tree --namespace --config-env', git, 'leading'),
  'git-': (shell, args, name) => shell.run(['git', name.slice('git-'.length), ...args]),
};
