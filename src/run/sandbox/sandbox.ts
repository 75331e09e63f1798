import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode, UsageError } from '../../base/errors.ts';
import { PRIVATE_FILE, PRIVATE_FOLDER } from '../../base/files.ts';
import type { Settings } from '../../config/settings.ts';
import { accessByPath, ownPathsOf, type Place, projectOf } from './mounts.ts';

/** Whether a run's agent is confined. */
export interface Confinement {
  readonly isOn: boolean;
  /** For the run's first lines: what the agent may write, or why it is not confined and how to change that. */
  readonly words: string;
}

/** bubblewrap must ignore these signals, which are meant for the agent. Otherwise it would exit and kill the agent. */
const SIGNALS = 'INT,QUIT,TERM,HUP,USR1,USR2';
const GRAPHICS_CARDS = /^(?:dri|kfd|nvidia.*)$/;
const PROBE_MS = 10_000;

/** Decides whether to confine the agent. Throws if the settings require confinement and bubblewrap does not work. */
export function chooseConfinement(place: Place, { run, policy }: Settings): Confinement {
  if (run.sandbox === 'off' || (run.sandbox === 'auto' && policy.preset !== 'unattended')) {
    const remedy = process.platform === 'linux' ? '; --sandbox turns it on' : '; it needs Linux';
    return { isOn: false, words: `off, so the agent can change any file that you can${remedy}` };
  }
  const obstacle = whyUnavailable(place);
  if (obstacle && run.sandbox === 'on') throw new UsageError(`the agent cannot be confined: ${obstacle}`);
  if (obstacle) return { isOn: false, words: `off, so the agent can change any file that you can: ${obstacle}` };

  const missing = run.writable.find((path) => !existsSync(path));
  if (missing) throw new UsageError(`the writable path ${missing} does not exist; create it, or correct its name`);
  const named = [...projectOf(place), ...run.writable].join(', ');
  const usual = `temporary files${place.recipe ? ', package caches and its own state' : ' and package caches'}`;
  return { isOn: true, words: `on; the agent can write only ${named}, ${usual}. --writable PATH adds more` };
}

/** Returns the command line to put before the agent's, to confine it. `scratch` is a folder that lasts as long as the run. */
export function prepareSandbox(place: Place, settings: Settings, scratch: string): string[] {
  for (const path of ownPathsOf(place)) createIfMissing(path);
  const empty = join(scratch, 'empty');
  writeFileSync(empty, '', { mode: PRIVATE_FILE });

  const rules = accessByPath(place, settings);
  const hiddenFolders = rules.flatMap(([path, access]) =>
    access === 'hide' && statSync(path).isDirectory() ? path : [],
  );
  const mounts = rules.flatMap(([path, access], index) => {
    if (access !== 'hide') return [access === 'write' ? '--bind' : '--ro-bind', path, path];
    const above = rules.slice(0, index).findLast(([other]) => path.startsWith(`${other}/`));
    if (hiddenFolders.includes(path)) return ['--tmpfs', path];
    return above?.[1] === 'hide' ? [] : ['--ro-bind', empty, path];
  });
  const cards = readdirSync('/dev').flatMap((name) => (GRAPHICS_CARDS.test(name) ? `/dev/${name}` : []));
  return wrapper(place.cwd, [
    ...cards.flatMap((card) => ['--dev-bind', card, card]),
    ...mounts,
    // Otherwise a write to a hidden folder would seem to work, and be lost.
    ...hiddenFolders.flatMap((path) => ['--remount-ro', path]),
  ]);
}

function wrapper(cwd: string, mounts: readonly string[]): string[] {
  const files = ['bwrap', '--die-with-parent', '--ro-bind', '/', '/', '--dev', '/dev', ...mounts];
  // When the agent ends, so does every process in its namespace.
  const processes = ['--unshare-pid', '--proc', '/proc', '--chdir', cwd];
  return [
    ...['env', `--ignore-signal=${SIGNALS}`],
    ...[...files, ...withoutPowerToRemount(cwd), ...processes],
    // `env` would take a command with "=" in its path for a variable, so `nice` starts it.
    ...['env', `--default-signal=${SIGNALS}`, 'nice', '-n', '0', '--'],
  ];
}

/** bubblewrap leaves root its capabilities, so root could otherwise remount the disk as writable. */
function withoutPowerToRemount(cwd: string): string[] {
  if (process.getuid?.() !== 0) return [];
  // A user namespace locks the mounts and still lets the agent make its own sandbox. But root loses access to other
  // users' files there, so in another user's folder we drop the capability instead.
  if (statSync(cwd).uid !== 0) return ['--cap-drop', 'CAP_SYS_ADMIN'];
  const inner = ['bwrap', '--die-with-parent', '--unshare-user', '--cap-add', 'ALL', '--dev-bind', '/', '/'];
  return ['--bind', '/proc', '/proc', ...inner];
}

function whyUnavailable({ cwd, env }: Place): string | undefined {
  if (process.platform !== 'linux') return 'confinement needs Linux';
  const options = { env: { PATH: env.PATH }, encoding: 'utf8', timeout: PROBE_MS, killSignal: 'SIGKILL' } as const;
  if (errorCode(spawnSync('bwrap', ['--version'], options).error) === 'ENOENT') {
    return 'bubblewrap is not installed; install it, for example with `apt install bubblewrap`';
  }
  const [program = '', ...args] = wrapper(cwd, []);
  const { status, stderr, error } = spawnSync(program, [...args, 'true'], options);
  if (status === 0) return undefined;
  const complaint = stderr?.trim().split('\n')[0] || error?.message;
  return `bubblewrap does not work here (${complaint}); it needs user namespaces, and \`env\` from coreutils 8.31 or newer`;
}

/** Creates a folder, or a file if the path ends in `.json`. Failures are ignored: the agent reports any that matter. */
function createIfMissing(path: string): void {
  const isFile = path.endsWith('.json');
  try {
    mkdirSync(isFile ? dirname(path) : path, { recursive: true, mode: PRIVATE_FOLDER });
    if (isFile) writeFileSync(path, '{}\n', { flag: 'wx', mode: PRIVATE_FILE });
  } catch {}
}
