import { Argument, type Command, Option } from 'commander';
import { describeError, UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { SettingSources } from '../config/load.ts';
import { homeFolder } from '../config/sources.ts';
import { napFile, startNap } from '../hermes/hook/nap.ts';
import { runHook } from '../hermes/hook/run.ts';
import { freshSnapshot } from '../hermes/hook/snapshot.ts';
import { hermesHomeOf, hookFolder } from '../hermes/paths.ts';
import { type Change, install, uninstall } from '../hermes/setup/install.ts';
import { hookStatus } from '../hermes/setup/status.ts';
import { originOf, refreshSnapshot, takeSnapshot } from '../hermes/setup/take-snapshot.ts';
import { configOption, EXIT, examples, jsonOption, policyOption, printJson, settingSources } from './shared.ts';
import { paint, printLines, printNote, timeOf } from './terminal.ts';

interface Flags {
  readonly plugin?: true;
  readonly standalone?: true;
  readonly failClosed?: true;
  readonly failOpen?: true;
  readonly json?: true;
}

const ACTIONS = { install: add, uninstall: remove, status, run, refresh: refreshSnapshot, nap, govern };

const ACTIONS_HELP = `
Actions:
  install    add the guard hook to the config.yaml in HERMES_HOME, and record your consent to it
  uninstall  remove the hook, its consent and the plugin
  status     check that the hook is in place and still runs
  run        answer one tool call from stdin, as the hook does
  refresh    copy the policy to the hook (the hook does this itself when the configuration changes)
  nap        suspend the hook for ten minutes; from an interactive terminal only
  govern     serve a standalone plugin until stdin ends (the plugin starts this itself)`;

export function register(program: Command): void {
  program
    .command('hook')
    .description('guard tool calls inside Hermes Agent, with no proxy running')
    .addArgument(new Argument('<host>').choices(['hermes']))
    .addArgument(new Argument('<action>').choices(Object.keys(ACTIONS)))
    .option('--plugin', 'also install the plugin, which reports sessions to the running proxy')
    .addOption(
      new Option('--standalone', 'have the plugin start a private, enforcing proxy with Hermes').implies({
        plugin: true,
      }),
    )
    .addOption(new Option('--fail-closed', 'block a call that cannot be judged').conflicts('failOpen'))
    .option('--fail-open', 'allow a call that cannot be judged (the default; a reinstall keeps your earlier choice)')
    .addOption(policyOption())
    .addOption(configOption())
    .addOption(jsonOption())
    .addHelpText('after', ACTIONS_HELP)
    .addHelpText('after', examples('uhaa hook hermes install --plugin', 'uhaa hook hermes status'))
    .action((_host: string, action: keyof typeof ACTIONS, flags: Flags, command: Command) => {
      if (flags.plugin && action !== 'install') throw new UsageError(`--plugin goes with install, not with ${action}`);
      return ACTIONS[action](settingSources(command), flags);
    });
}

async function add(sources: SettingSources, flags: Flags): Promise<void> {
  const { plugin = false, standalone } = flags;
  const change = await install(sources, { failClosed: choiceOf(flags), plugin, standalone });
  const what = plugin ? 'the guard hook and the plugin' : 'the guard hook';
  await report(
    change,
    flags,
    `Installed ${what} in ${change.hermesHome}.`,
    `Already installed in ${change.hermesHome}.`,
  );
}

async function remove(sources: SettingSources, flags: Flags): Promise<void> {
  const change = await uninstall(sources);
  await report(change, flags, `Removed from ${change.hermesHome}.`, `Nothing is installed in ${change.hermesHome}.`);
}

async function status(sources: SettingSources, { json }: Flags): Promise<void> {
  const found = await hookStatus(sources);
  if (!found.ok) process.exitCode = EXIT.failure;
  if (json) return printJson(found);
  const lines = found.checks.map(({ name, ok, detail, fix }) => {
    const mark = ok ? paint('ok    ', 'green') : paint('failed', 'red');
    return `${mark}  ${name.padEnd(8)}  ${plain(fix ? `${detail}; ${fix}` : detail)}`;
  });
  await printLines([...lines, ...found.warnings.map(warning)]);
}

async function run(sources: SettingSources, flags: Flags): Promise<void> {
  const home = homeFolder(sources.env);
  const installed = await freshSnapshot(hookFolder(home, hermesHomeOf(sources.env)));
  const failClosed = choiceOf(flags) ?? installed?.origin.failClosed ?? false;
  const isOverridden = sources.flags?.policy !== undefined || sources.flags?.config !== undefined;
  let snapshot = isOverridden ? undefined : installed;
  try {
    snapshot ??= await takeSnapshot(originOf(sources, failClosed));
  } catch (error) {
    // Hermes takes exit code 2 for a block, so a bad setting must not end the program.
    printNote(describeError(error));
  }
  await runHook(snapshot, home, failClosed);
}

async function nap({ env }: SettingSources): Promise<void> {
  if (!process.stdin.isTTY || !process.stdout.isTTY) {
    throw new UserError(
      'nap works only from an interactive terminal, so that an agent cannot call it; run it in your own',
    );
  }
  const home = homeFolder(env);
  const until = await startNap(home, Date.now()).catch((error: unknown) => {
    throw new UserError(`the nap cannot be recorded: ${describeError(error)}`);
  });
  await printLines([plain(`The hook blocks nothing until ${timeOf(until)}. To wake it, delete ${napFile(home)}`)]);
}

/** Prints its port, and then only warnings, which the plugin puts in Hermes's log. */
async function govern(sources: SettingSources): Promise<void> {
  const [{ startStandalone }, { createLogger }] = await Promise.all([
    import('../server/standalone.ts'),
    import('../base/log.ts'),
  ]);
  const parent = process.ppid;
  const ended = new Promise((resolve) => {
    process.stdin.on('close', resolve).resume();
    process.on('SIGTERM', resolve);
    // A child that Hermes forked may keep stdin open after Hermes has gone.
    setInterval(() => process.ppid !== parent && resolve(undefined), 1000).unref();
  });
  const destination = { write: (line: string) => void process.stderr.write(`${JSON.parse(line).msg}\n`) };
  try {
    const { port, close } = await startStandalone(sources, await createLogger({ level: 'warn', destination }));
    process.stdout.write(`${port}\n`);
    await ended;
    await close();
  } finally {
    process.stdin.destroy();
  }
}

function choiceOf({ failClosed, failOpen }: Flags): boolean | undefined {
  return failOpen ? false : failClosed;
}

async function report(change: Change, { json }: Flags, done: string, needless: string): Promise<void> {
  if (json) return printJson(change);
  const summary = change.changed.length > 0 ? `${done} Restart Hermes for it to take effect.` : needless;
  await printLines([plain(summary), ...change.warnings.map(warning)]);
}

function warning(text: string): string {
  return paint(plain(text), 'yellow');
}

function plain(text: string): string {
  return printable(text, 2000);
}
