import { writeFileSync } from 'node:fs';
import { type Command, Option } from 'commander';
import { describeError, UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Settings, UpstreamSettings } from '../config/settings.ts';
import { countInWords } from '../credentials/words.ts';
import { formatElapsed, formatTotals } from '../operator/figures.ts';
import { closingLines } from '../operator/run-report.ts';
import { troubleOf } from '../operator/standing.ts';
import { costView } from '../operator/views.ts';
import { narrowestGrant } from '../policy/rules/calls.ts';
import { rulesInWords } from '../policy/rules/index.ts';
import type { RunRequest } from '../run/plan.ts';
import { invocationOf, programName } from '../run/recipes/launchers.ts';
import type { RunEnding } from '../run/run.ts';
import type { SessionRecord } from '../store/types.ts';
import { configOption, EXIT, examples, policyOption, settingSources } from './shared.ts';
import { printLines } from './terminal.ts';

interface RunOptions {
  readonly name?: string;
  readonly session?: string;
  readonly model?: string;
  readonly dryRun?: true;
  readonly result?: string;
}

export function register(program: Command): void {
  program
    .command('run')
    .description('run an agent behind a private, enforcing proxy, as one session')
    .usage('[options] -- <command...>')
    .argument('<command...>', 'the agent and its arguments')
    .addOption(policyOption())
    .option('--model <name>', 'the model for the agent to ask for')
    .option('--name <name>', "the session's name in fleet, logs and kill (default: the agent's)")
    .addOption(
      new Option('--session <id>', "continue an earlier run's session, with its grants and spend").conflicts('name'),
    )
    .option('--upstream <url>', "the model server (default: the configured one, else the agent's own)")
    .option('--mode <mode>', 'enforce (the default), or observe, which only records')
    .option(
      '--sandbox',
      'confine the agent to its folder, or do not start it (default: on under unattended, if possible)',
    )
    .option('--no-sandbox', 'do not confine the agent')
    .option('--writable <path>', 'let a confined agent write here too; may be repeated', collect)
    .option('--dry-run', 'print the plan and start nothing')
    .option('--result <file>', 'write the summary to this file as JSON')
    .addOption(configOption())
    .passThroughOptions()
    .addHelpText(
      'after',
      examples(
        'uhaa run --policy unattended -- codex exec --sandbox workspace-write "fix the failing test"',
        'uhaa run --upstream localhost:11434 --model qwen3:8b -- opencode',
      ),
    )
    .action(run);
}

function collect(path: string, earlier: readonly string[] = []): string[] {
  return [...earlier, path];
}

async function run([program = '', ...args]: string[], options: RunOptions, command: Command): Promise<void> {
  if (program === '') throw new UsageError('the command is empty; name the agent after "--"');
  const { loadSettings } = await import('../config/load.ts');
  const settings = await loadSettings({ ...settingSources(command), keys: 'upstreams', forRun: true });
  const earlier = options.session === undefined ? undefined : await earlierRun(options.session, command);
  const name = earlier?.name ?? printable(options.name?.trim() || programName(invocationOf(program, args).agent));
  const model = options.model?.trim() || undefined;
  const order = { command: program, args, env: process.env, cwd: process.cwd(), name, model };
  if (options.dryRun) return printPlan(order, settings);

  const { runAgent } = await import('../run/run.ts');
  // The file is emptied first. A bad path then fails before the run starts, and an old result cannot pass for a new
  // one.
  if (options.result !== undefined) writeResult(options.result, '');
  if (earlier?.stop) {
    return notStarted(
      `session ${earlier.id} is stopped (${earlier.stop.code}). \`uhaa resume ${earlier.id}\` lifts that.`,
    );
  }
  const ending = await runAgent(order, settings, earlier?.id);
  if ('halt' in ending) {
    const reason = printable(ending.halt.reason, 500);
    return notStarted(
      `the command was not started, because an emergency stop is in force (${reason}). \`uhaa resume --all\` lifts it.`,
    );
  }
  const exitCode = exitCodeOf(ending);
  process.exitCode = exitCode;
  for (const line of summary(ending, settings)) process.stderr.write(`uhaa: ${line}\n`);
  if (options.result !== undefined) {
    writeResult(options.result, `${JSON.stringify({ ...resultOf(ending), name, exitCode }, null, 2)}\n`);
  }
  // An exporter would go on retrying a dead trace collector for many seconds.
  if (settings.tracing) process.stderr.write('', () => process.exit());
}

function notStarted(why: string): void {
  process.exitCode = EXIT.stopped;
  process.stderr.write(`uhaa: ${why}\n`);
}

function exitCodeOf({ stop, tally, agentExitCode }: RunEnding): number {
  if (stop || tally.refusal) return EXIT.stopped;
  return agentExitCode === 0 && !tally.hasGoverned ? EXIT.failure : agentExitCode;
}

async function earlierRun(reference: string, command: Command): Promise<SessionRecord> {
  const [{ withLedger }, { findSession }] = await Promise.all([
    import('./with-ledger.ts'),
    import('../operator/orders.ts'),
  ]);
  const session = await withLedger(command, (store) => findSession(store, reference));
  if (session.client === '' && session.parent === null) return session;
  throw new UsageError(
    `session ${session.id} was not started by \`uhaa run\`; name the one that \`uhaa run\` printed at its end`,
  );
}

function writeResult(file: string, content: string): void {
  try {
    writeFileSync(file, content);
  } catch (error) {
    throw new UsageError(`--result cannot be written (${describeError(error)}); name a file in a folder that exists`);
  }
}

function resultOf({ session, tally, stop, agentExitCode, durationMs }: RunEnding): object {
  const { requests, inputTokens: input, outputTokens: output } = tally.totals;
  const usd = costView(tally.totals);
  const { refusal, flagged } = tally;
  return { id: session, requests, tokens: { input, output }, usd, stop, refusal, flagged, durationMs, agentExitCode };
}

function summary({ session, plan, tally, report, stop, durationMs }: RunEnding, { mode }: Settings): string[] {
  const { totals, refusal } = tally;
  const lines = [...tally.held];
  if (!tally.hasGoverned && !stop) {
    lines.push(
      'nothing was governed: no request came through the proxy on a route that it can read. If the agent has a base URL of its own, make it use OPENAI_BASE_URL, ANTHROPIC_BASE_URL or OLLAMA_HOST. --dry-run shows what the run sets.',
    );
  }
  if (tally.wasDenied && plan.routes.some(({ upstreams }) => upstreams.some(getsNoKey))) {
    lines.push(
      "the upstream may want a key, and the agent's was withheld. Give it key_env in the upstreams setting, or name it in the agent's base URL variable.",
    );
  }
  if (stop)
    lines.push(
      `stopped (${stop.code}): ${printable(stop.reason, 500)}${stop.evidence.served ? `: it was "${stop.evidence.served}"` : ''}`,
    );
  else if (refusal) lines.push(`the last reply was a refusal (${refusal})`);
  const flagged = troubleOf({ flagged: tally.flagged, failed: 0 }, 0);
  const grant = !stop && tally.withheld && narrowestGrant(session, tally.withheld);
  if (Object.keys(tally.masked).length > 0) lines.push(`masked ${countInWords(tally.masked)}`);
  if (flagged) lines.push(flagged);
  if (grant) lines.push(`to allow the last one and go on: ${grant}, then uhaa run --session ${session} -- COMMAND`);
  const observed = mode === 'observe' ? ', observed only' : '';
  return [
    ...lines,
    ...(report ? closingLines(report) : []),
    `${formatTotals(totals)} in ${formatElapsed(durationMs)}${observed}. Details: uhaa logs ${session}`,
  ];
}

function getsNoKey({ key, trusted }: UpstreamSettings): boolean {
  return key === undefined && trusted === false;
}

/** The user's own arguments and settings may hold keys, so only what the run adds is shown. */
async function printPlan(order: RunRequest, settings: Settings): Promise<void> {
  const { makePlan } = await import('../run/plan.ts');
  let ports = 0;
  const { recipe, args, env, routes, files, confinement } = await makePlan(
    order,
    settings,
    async () => `http://127.0.0.1:PORT${++ports}`,
  );
  const added = args.filter((arg) => !order.args.some((own) => own === arg || own.endsWith(`=${arg}`)));
  const credentials = (upstream: UpstreamSettings): string => {
    if (upstream.key !== undefined) return 'the proxy adds its key';
    return getsNoKey(upstream) ? 'no credentials' : "the agent's credentials";
  };
  const sections: Record<string, string[]> = {
    command: [`${order.command} (${recipe ? `recipe for ${recipe.title}` : 'no recipe'})`],
    session: [`${order.name}, in ${order.cwd}`],
    [settings.mode]: [`${settings.policy.preset}: ${rulesInWords(settings.policy)}`],
    sandbox: [confinement.words],
    adds: added.length > 0 ? [added.join(' ')] : [],
    sets: Object.entries(env).map(([name, value = '']) => `${name}=${value.startsWith('{') ? '{…}' : value}`),
    writes: [...files.keys()],
    routes: routes.flatMap(({ label, upstreams }, index) =>
      upstreams.map((upstream) => `PORT${index + 1} (${label}) to ${upstream.url}: ${credentials(upstream)}`),
    ),
  };
  const lines = Object.entries(sections).flatMap(([title, items]) =>
    items.map((item, index) => (index === 0 ? title : '').padEnd(9) + printable(item, 2000)),
  );
  const secrets = routes.flatMap(({ secret }) => secret ?? []);
  await printLines(lines.map((line) => secrets.reduce((shown, secret) => shown.replaceAll(secret, 'SECRET'), line)));
}
