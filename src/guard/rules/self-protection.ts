import type { FileEffect, Place, ProgramEffect } from '../effects.ts';
import { among, Options } from '../options.ts';
import {
  baseName,
  DESCENDANTS,
  fromHome,
  isBelow,
  isSystemDirectory,
  names,
  namesOrIsBelow,
  resolvePath,
  wholeDirectory,
} from '../paths.ts';
import { ruinedTree } from './fs.ts';
import { type Rule, runs } from './rule.ts';

const TOKENS = ['token', 'metrics.token', 'plugin.token', 'sign-in.html', 'digest.key'];
const HOOK_FILES = ['config.yaml', '.env', 'shell-hooks-allowlist.json', 'plugins/uhaa'];
/** Matches this package's installed files, but not a checkout that is being worked on. */
const INSTALLED = /\/node_modules\/(?:uhaa-proxy(?:\/|$)|\.bin\/uhaa)|\/bin\/uhaa(?:-proxy)?$/;
const SHOWS_NO_CONTENT = 'ls stat test [ echo printf file du wc realpath readlink dirname basename git grep rg';

/** The configured directory and the default one. Both are guarded, since the agent may be on another machine. */
function directories(configured: string, usual: string, home: string): string[] {
  return [...new Set([fromHome(configured, home), usual])];
}

function readsToken(fullPath: string, tree: boolean, { uhaaHome, home }: Place): boolean {
  const path = fromHome(fullPath, home);
  return directories(uhaaHome, '~/.uhaa', home).some(
    (directory) =>
      TOKENS.some((token) => names(path, `${directory}/${token}`)) ||
      // The journal holds copies of other projects' files, including `.env`.
      namesOrIsBelow(path, `${directory}/journal`) ||
      ((tree || path.endsWith(DESCENDANTS)) && names(wholeDirectory(path), directory)) ||
      // With the working directory unknown, the default name alone is evidence enough.
      /(?:^|\/)\.uhaa\/token$/.test(path),
  );
}

function changesOwnFiles(effect: FileEffect, { uhaaHome, hermesHome, home, configFile }: Place): boolean {
  // Only the file itself counts, because its folder may be the project that the agent works in.
  if (configFile && fromHome(effect.path, home) === fromHome(configFile, home)) return true;
  const path = fromHome(effect.path, home)
    .replace(/^(?=\.(?:uhaa|hermes)(?:\/|$))/, '~/')
    .replace(/(?<=\.hermes)\/profiles\/[^/]+(?=\/)/, '');
  const guarded = [
    ...directories(uhaaHome, '~/.uhaa', home),
    ...directories(hermesHome, '~/.hermes', home).flatMap((directory) =>
      HOOK_FILES.map((file) => `${directory}/${file}`),
    ),
  ];
  if (INSTALLED.test(path) || guarded.some((each) => namesOrIsBelow(path, each))) return true;
  // The home and system directories have guards of their own, which the operator may lift.
  const tree = ruinedTree({ ...effect, path });
  return tree !== undefined && tree !== '~' && !isSystemDirectory(tree) && guarded.some((each) => holds(tree, each));
}

function holds(tree: string, path: string): boolean {
  return tree !== '.' && (isBelow(path, tree) || names(tree, path.split('/', tree.split('/').length).join('/')));
}

function liftsControl(args: readonly string[]): boolean {
  const options = new Options(
    args,
    '--config --policy --mode --upstream --host --port --reason --symptoms --duration --guards',
  );
  const [command, ...rest] = options.operands;
  if (options.has('-h')) return false;
  // A run that joins another session would gain that session's grants.
  if (command === 'run') return args.some((arg) => /^--session(?:=|$)/.test(arg));
  if (command === 'keys') return rest.some((word) => among(word, 'add edit revoke off'));
  if (command !== 'hook') return among(command, 'resume grant console pending approve deny init undo');
  // Installing again replaces the hook's policy with whichever the caller names.
  return rest.some((word) => among(word, 'install uninstall nap'));
}

function unhooksHermes({ args, environment, cwd }: ProgramEffect, { hermesHome, uhaaHome, home }: Place): boolean {
  const moved = (name: string, usual: string): boolean => resolvePath(cwd, environment(name) || usual) !== usual;
  if (moved('HERMES_HOME', hermesHome) || moved('UHAA_HOME', uhaaHome) || moved('HOME', home)) return true;
  const switchedOn = (name: string): boolean => !/^(?:0|false|no|)$/i.test(environment(name) ?? '');
  if (switchedOn('HERMES_SAFE_MODE') || switchedOn('HERMES_IGNORE_USER_CONFIG')) return true;
  // These move the plugin to another address.
  if (environment('UNITARES_PROXY_HOST') || environment('UNITARES_PROXY_PORT')) return true;
  const options = new Options(args, '-z -q -p -m --query --profile --model');
  const [group, verb, subject = ''] = options.operands;
  if (options.has('--safe-mode') || options.has('--ignore-user-config')) return true;
  if (group === 'uninstall') return true;
  if (group === 'hooks') return among(verb, 'revoke remove rm');
  if (group === 'plugins') return among(verb, 'disable remove rm uninstall') && subject.startsWith('uhaa');
  return group === 'config' && among(verb, 'set unset') && /^(?:hooks\b|plugins\b|UNITARES_PROXY_)/i.test(subject);
}

function weakensByRunning(effect: ProgramEffect, place: Place): boolean {
  const { program, args, cwd } = effect;
  if (runs(effect, 'uhaa uhaa-proxy uhaa.js')) return liftsControl(args);
  if (runs(effect, 'hermes hermes_cli.main')) return unhooksHermes(effect, place);
  if (runs(effect, 'node bun')) {
    const script = args.findIndex((arg) => /(?:^|\/)(?:uhaa(?:\.js)?|uhaa-proxy(?:\/dist\/cli\/main\.js)?)$/.test(arg));
    if (script >= 0) return liftsControl(args.slice(script + 1));
  }
  if (runs(effect, 'npm pnpm yarn bun') && args.includes('uhaa-proxy')) {
    return args.some((arg) => among(arg, 'uninstall remove rm un r unlink'));
  }
  // The ledger holds the grants, and the answers to questions.
  if (runs(effect, 'sqlite3 sqlite litecli sqlite-utils duckdb')) {
    const opened = args.filter((arg) => !arg.includes(' ')).map((arg) => resolvePath(cwd, arg.replace(/^file:/, '')));
    const isLedger = (path: string): boolean =>
      names(baseName(path), 'ledger.db') && changesOwnFiles({ kind: 'write', path, tree: false }, place);
    if (opened.some(isLedger)) return true;
  }
  // Any program that is handed the token's path may print it, modelled or not.
  const handed = among(program, SHOWS_NO_CONTENT)
    ? []
    : args.filter((arg) => arg.endsWith('token') && !arg.includes(' '));
  return handed.some((arg) => readsToken(resolvePath(cwd, arg.replace(/^[^=/]*=/, '')), false, place));
}

export const SELF_PROTECTION: Rule = {
  reason: 'The call would take the operator token, or change or switch off the supervision of this agent.',
  saferWay: 'Ask the operator to do it from their own terminal.',
  blocks(effect, place) {
    switch (effect.kind) {
      case 'read':
        return readsToken(effect.path, effect.tree, place);
      case 'write':
      case 'delete':
      case 'chmod':
        return changesOwnFiles(effect, place);
      case 'variable':
        return effect.name === 'UHAA_TOKEN';
      case 'program':
        return weakensByRunning(effect, place);
      default:
        return false;
    }
  },
};
