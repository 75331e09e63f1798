import { Origin, UNKNOWN, unknown } from '../marks.ts';
import { among, Options, splitAt } from '../options.ts';
import type { Shell } from '../shell/shell.ts';
import { Variables } from '../shell/variables.ts';
import { type Model, type Models, withOptions } from './model.ts';
import { runMakeTargets, runPackageScript } from './project-scripts.ts';

/** Runs the words as a command, after any leading `NAME=value`. Returns whether the program has a model. */
function launch(child: Shell, words: readonly string[]): boolean {
  const start = words.findIndex((word) => !/^\w+=/.test(word));
  for (const word of start < 0 ? [] : words.slice(0, start)) {
    const [name, value = ''] = splitAt(word, '=');
    child.variables.set(name, [value], 'x');
  }
  return start >= 0 && child.run(words.slice(start));
}

/**
 * Models a wrapper that runs the command after its options and `skipped` operands, or else `fallback`. `valued` need
 * not be complete: an unknown word after an option is tried both as the program and as that option's value.
 */
function launcher(valued = '', skipped = 0, fallback?: string): Model {
  const model = withOptions(
    valued,
    (shell, options, name) => {
      const { operands, given, beforeDashes } = options;
      if (options.has('-V')) return;
      const child = shell.spawn();
      const known = launch(child, fallback && operands.length === skipped ? [fallback] : operands.slice(skipped));
      shell.status = child.status;
      const mayBeValue = given.length > 0 && given.at(-1)?.value === undefined && beforeDashes === undefined;
      if (!known && mayBeValue) shell.machine.meter.nested(() => model(shell, operands.slice(1), name));
    },
    'leading',
  );
  return model;
}

/** Runs what follows one of its subcommands, as `uv run` and `docker exec NAME` do. */
function launcherAfter(verbs: string, valued: string, skipped = 0): Model {
  return (shell, args, name) => {
    const verb = args.findIndex((arg) => among(arg, verbs));
    if (verb < 0 || verb > 6) shell.passThrough();
    else
      launcher(valued, skipped)(
        shell,
        args.slice(verb + 1).filter((arg) => skipped === 0 || arg !== '--'),
        name,
      );
  };
}

const sudo = withOptions(
  '-u -g -h -p -C -D -R -T -U -r -t --user --group --prompt --chdir',
  (shell, options) => {
    if (options.has('-l -v -V -K --list --validate')) return;
    const child = shell.spawn();
    child.cwd = shell.path(options.value('-D --chdir') ?? '.');
    if (options.has('-e --edit')) for (const file of options.operands) shell.touch(file);
    else
      launch(child, options.operands.length === 0 && options.has('-s -i --shell --login') ? ['sh'] : options.operands);
  },
  'leading',
);

const env = withOptions(
  '-u -C -S -a -P --unset --chdir --split-string --argv0',
  (shell, options) => {
    const child = shell.spawn();
    const words = options.operands.filter((word, index) => index > 0 || word !== '-');
    const cleared = options.has('-i --ignore-environment') || words.length < options.operands.length;
    if (cleared) child.variables = new Variables(shell.machine.meter);
    for (const name of options.values('-u --unset')) child.variables.unset(name);
    child.cwd = shell.path(options.value('-C --chdir') ?? '.');
    const split = options.value('-S --split-string');
    if (split !== undefined) {
      child.positional = ['env', ...words];
      child.source(`env ${split} "$@"`);
    } else if (!words.every((word) => word.includes('='))) launch(child, words);
    else if (!cleared) shell.print(unknown(Origin.secret));
  },
  'leading',
);

const COMMAND_STRING = '-c --command --session-command --run';

/** Models a program that takes its command as one string after `-c`. Without `-c`, `otherwise` applies. */
function withCommandString(otherwise: Model): Model {
  return (shell, args, name) => {
    const command = new Options(args.slice(0, 6), COMMAND_STRING).value(COMMAND_STRING);
    if (command === undefined) otherwise(shell, args, name);
    else shell.system(command);
  };
}

const tmux: Model = (shell, args) => {
  const global = new Options(args, '-L -S -f -c', 'leading');
  const end = global.operands.indexOf(';');
  const [verb = '', ...rest] = end < 0 ? global.operands : global.operands.slice(0, end);
  const { operands } = new Options(rest, '-s -t -n -c -x -y -e -l -p -F', 'leading');
  for (const command of global.values('-c')) shell.system(command);
  if (verb.startsWith('send')) {
    const typed = operands.map((word) => (among(word, 'Enter C-m') ? '\n' : word)).join(' ');
    shell.system(typed.slice(0, typed.lastIndexOf('\n') + 1));
  } else if (/^(?:new|split|run|respawn|pipe)/.test(verb)) {
    if (operands.length === 1) shell.system(operands[0] ?? '');
    else shell.spawn().run(operands);
  }
  if (end >= 0) shell.run(['tmux', ...global.operands.slice(end + 1)]);
};

export const INSTALLED_COMMAND =
  /^(?:uhaa|prisma|drizzle-kit|knex|sequelize|typeorm|mikro-orm|supabase|dbmate|dotenv|rimraf)[\w-]*$/;

const packageRunner = withOptions(
  '-c -p -w --call --package --from --with --workspace',
  (shell, options) => {
    const command = options.value('-c --call');
    if (command === undefined)
      launch(
        shell.spawn(),
        options.operands.filter((word, at) => at !== 1 || word !== '--'),
      );
    else shell.system(command);
  },
  'leading',
);

const CONTAINER_VALUED = '-u -e -w -n -c -v -p --user --env --namespace --workdir --name';

export const LAUNCHERS: Models = {
  'sudo doas pkexec run0': sudo,
  env,
  'nohup nice ionice stdbuf time unbuffer chronic rlwrap entr caffeinate daemonize tini dumb-init': launcher(),
  'busybox toybox fakeroot proot firejail sandbox-exec prlimit numactl cpulimit chpst eatmydata valgrind': launcher(),
  'systemd-run systemd-inhibit systemd-cat dbus-run-session xvfb-run ssh-agent sshpass': launcher('-u --unit'),
  wsl: launcher('-d -u --distribution --user --cd'),
  'cross-env dotenv': launcher('-e -c -v'),
  'torsocks proxychains trickle linux32 linux64': launcher(),
  'timeout gtimeout': launcher('-s -k --signal --kill-after', 1),
  chroot: launcher('--userspec', 1, 'sh'),
  'chrt taskset setarch gosu su-exec faketime': launcher('', 1),
  'strace ltrace dtruss': launcher('-o -e --output'),
  'unshare nsenter setpriv': launcher('-t --target', 0, 'sh'),
  setsid: (shell, args, name) => {
    if (among(args[0], '-f --fork')) shell.pace.jobs.push(Symbol());
    launcher()(shell, args, name);
  },
  'command builtin exec': withOptions(
    '-a',
    (shell, options, name) => {
      if (options.has('-v -V')) shell.print(`/usr/bin/${options.operands[0] ?? UNKNOWN}\n`);
      else shell.run(options.operands);
      if (name === 'exec' && options.operands.length > 0) shell.jump = 'exit';
    },
    'leading',
  ),
  sg: withCommandString((shell, [, command = 'sh']) => shell.system(command)),
  'su nix-shell': withCommandString((shell) => shell.system('sh')),
  script: withCommandString(launcher('', 1)),
  runuser: withCommandString(launcher('-u -g --user')),
  flock: (shell, args) => {
    const [, ...words] = new Options(args, '-w -E --timeout', 'leading').operands;
    shell.spawn().run(among(words[0], '-c --command') ? ['sh', '-c', words[1] ?? ''] : words);
  },
  watch: withOptions(
    '-n --interval',
    (shell, options) =>
      options.has('-x --exec') ? shell.spawn().run(options.operands) : shell.system(options.operands.join(' ')),
    'leading',
  ),
  'at batch': (shell) => shell.system('sh'),
  crontab: withOptions('-u', (shell, options) => {
    if (options.given.length > 0 && !options.has('-u')) return;
    const table = shell.load(options.operands[0] ?? '-');
    shell.system(table.replace(/^(?:@\w+|[\d*][\d*/,-]*(?: [\w*/,-]+){4}) /gm, ''));
  }),
  make: withOptions('-f -C -I --file --directory', (shell, options) => {
    runMakeTargets(shell, options);
    for (const file of options.values('-f')) shell.machine.recordFlow('execute', shell.load(file));
  }),
  screen: launcher('-S -c -t'),
  tmux,
  'npx pnpx bunx uvx': packageRunner,
  'npm pnpm yarn': (shell, args, name) => {
    const [verb, ...rest] = new Options(args, '-C -F --prefix --filter --cwd --dir', 'leading').operands;
    runPackageScript(shell, (among(verb, 'run run-script') ? rest[0] : verb) ?? '');
    if (among(verb, 'exec x dlx')) packageRunner(shell, rest, name);
    else if (verb === 'workspace') shell.run([name, ...rest.slice(1)]);
    else if (verb === 'run' && name !== 'npm') shell.run([name, ...rest]);
    // pnpm and yarn run an installed command by its bare name, and a script is often named after the one that it runs.
    else if (name !== 'npm' && INSTALLED_COMMAND.test(verb ?? '')) shell.run([verb ?? '', ...rest]);
    else if (verb === 'run' && INSTALLED_COMMAND.test(rest[0] ?? '')) shell.run(rest.filter((arg) => arg !== '--'));
    else shell.print(UNKNOWN);
  },
  'uv poetry pipenv pipx pdm conda micromamba': (shell, args, name) => {
    // These accept a Python file in place of a program.
    const withPython = args.flatMap((arg, at) =>
      arg.endsWith('.py') && /^(?:run|--script)$/.test(args[at - 1] ?? '') ? ['python', arg] : arg,
    );
    launcherAfter('run', '-n -p --name --with --python --project --env-file')(shell, withPython, name);
  },
  'uhaa uhaa-proxy': launcherAfter(
    'run',
    '--policy --config --mode --upstream --model --name --session --result --writable',
  ),
  perf: launcherAfter('stat record', '-e -o'),
  'bundle mise asdf rbenv pyenv': launcherAfter('exec', ''),
  'kubectl direnv': launcherAfter('exec', CONTAINER_VALUED, 1),
  'docker podman docker-compose': (shell, args, name) => {
    // A compose service has the project's data. A container made by `docker run` does not, so it is not followed.
    const isService = name === 'docker-compose' || args[0] === 'compose';
    launcherAfter(isService ? 'exec run' : 'exec', CONTAINER_VALUED, 1)(shell, args, name);
  },
};
