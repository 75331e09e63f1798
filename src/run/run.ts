import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename } from 'node:path';
import { isatty } from 'node:tty';
import { within } from '../base/deadline.ts';
import { PRIVATE_FILE, PRIVATE_FOLDER } from '../base/files.ts';
import { createLogger } from '../base/log.ts';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import { newSessionId } from '../governor/sessions/digest.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { type ListenerHandle, listen } from '../server/listen.ts';
import { RunningServices } from '../server/services.ts';
import { FLUSH_MS } from '../server/start.ts';
import type { Stop } from '../store/types.ts';
import { type Child, resetTerminal, startChild } from './child.ts';
import { makePlan, type Plan, type RunOrder } from './plan.ts';
import { RunReport } from './report.ts';

export interface RunEnding {
  readonly session: string;
  readonly plan: Plan;
  readonly report: RunReport;
  readonly stop: Stop | null;
  readonly agentExitCode: number;
  readonly durationMs: number;
}

/** After a stop, the agent has this long to show the refusal and leave by itself. */
const SHOW_REFUSAL_MS = 2000;
/** The ledger announces a kill. This is for one whose announcement was lost while the agent sends nothing. */
const ASK_LEDGER_MS = 1000;
const DRAIN_MS = 500;
/** An agent that has sent nothing for this long may be calling its model directly. One with a recipe is more likely just slow to start. */
const SILENCE_MS = { withRecipe: 20_000, without: 5000 };

/** Runs an agent behind ports of its own, as one session. During an emergency stop, it starts nothing and returns that. */
export async function runAgent(
  order: RunOrder,
  settings: Settings,
  session = newSessionId(),
): Promise<RunEnding | { halt: Halt }> {
  const { command, env, cwd, name } = order;
  const report = new RunReport();
  const log = await createLogger({ level: 'warn', destination: report });
  const services = new RunningServices(
    { ...settings, clients: [], keysRequired: false, allow: { hosts: [], origins: [], anonymous: false } },
    log,
    { logsStops: false },
  );
  services.events
    .on('request', (record, details) => report.add(record, details))
    .on('decision', (decision) => report.note(decision));

  await services.startTracing();
  const place = { cwd, home: env.HOME || homedir(), hermesHome: env.HERMES_HOME || undefined };
  const handles: ListenerHandle[] = [];
  let plan: Plan | undefined;
  let silence: NodeJS.Timeout | undefined;
  try {
    // Before the plan, because a recipe may run the agent to ask for its settings.
    await services.ledger.refreshControls();
    const halt = services.ledger.controls.haltOn('');
    if (halt) return { halt };

    plan = await makePlan(order, settings, async ({ upstreams, secret }) => {
      const options = { host: '127.0.0.1', port: 0, upstreams, secret, sessionName: session, place };
      const handle = await listen(services, options);
      handles.push(handle);
      return handle.url;
    });
    if (plan.files.size > 0) mkdirSync(plan.folder, { mode: PRIVATE_FOLDER });
    for (const [file, content] of plan.files) writeFileSync(file, content, { mode: PRIVATE_FILE });

    const startedAt = Date.now();
    const child = await startChild(command, plan.args, { ...env, ...plan.env }, session);
    if (!plan.recipe) silence = warnOfSilence(SILENCE_MS.without, report, handles);
    // On a terminal it may be waiting for its first prompt, and a warning would spoil its screen.
    else if (!isatty(0)) silence = warnOfSilence(SILENCE_MS.withRecipe, report, handles);
    const agent = plan.recipe?.command ?? printable(basename(command), 40);
    const launched = services.governor.launch({ id: session, client: '', name, agent, parent: null, folder: cwd });
    const [stop] = await Promise.all([supervise(services, session, child, report), launched]);
    return { session, plan, report, stop, agentExitCode: await child.exited, durationMs: Date.now() - startedAt };
  } finally {
    clearInterval(silence);
    services.governor.endQuestions();
    if (plan) rmSync(plan.folder, { recursive: true, force: true });
    await Promise.all(handles.map((handle) => handle.close(DRAIN_MS)));
    await services.close(FLUSH_MS);
  }
}

/** Warns once, and straight to stderr, so that the user can stop an ungoverned agent before it does harm. */
function warnOfSilence(afterMs: number, report: RunReport, handles: readonly ListenerHandle[]): NodeJS.Timeout {
  const timer = setInterval(() => {
    // A slow first reply is not counted until it ends.
    if (handles.some((handle) => handle.isBusy())) return;
    clearInterval(timer);
    if (report.hasGoverned) return;
    process.stderr.write(
      'uhaa: warning: no request has come through the proxy yet. If the agent is already working, it is calling its model directly and is not governed.\n',
    );
  }, afterMs);
  return timer;
}

/** Waits for the agent's end or for a stop, which ends its whole tree. */
async function supervise(
  services: RunningServices,
  session: string,
  child: Child,
  report: RunReport,
): Promise<Stop | null> {
  let timer: NodeJS.Timeout | undefined;
  const stopped = new Promise<Stop>((resolve) => {
    services.events.on('stop', (_session, stop) => resolve(stop));
    timer = setInterval(async () => {
      const stop = (await services.ledger.session(session))?.stop;
      if (stop) resolve(stop);
    }, ASK_LEDGER_MS);
  });
  const stop = await Promise.race([stopped, child.exited.then(() => null)]);
  clearInterval(timer);
  if (!stop) return null;

  // Before the agent leaves, and orphans what it started.
  child.tree.refresh();
  const left = child.exited.then(() => true);
  // A kill that cut no reply leaves the agent nothing to show.
  const hasLeft =
    (await within(100, left)) ||
    ((stop.code !== 'manual_kill' || report.refusal !== null) && (await within(SHOW_REFUSAL_MS, left)));
  await child.tree.end();
  if (!hasLeft) resetTerminal();
  return stop;
}
