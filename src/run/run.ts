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
import { Recorder } from '../journal/recorder.ts';
import type { Report } from '../journal/report.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { type ListenerHandle, listen } from '../server/listen.ts';
import { RunningServices } from '../server/services.ts';
import { FLUSH_MS } from '../server/start.ts';
import type { Stop } from '../store/types.ts';
import { type Child, resetTerminal, startChild } from './child.ts';
import { makePlan, type Plan, type RunRequest } from './plan.ts';
import { prepareSandbox } from './sandbox/sandbox.ts';
import { RunTally } from './tally.ts';
import { RunWitness } from './witness.ts';
import { outcomeOf, protectionsOf } from './words.ts';

export interface RunEnding {
  readonly session: string;
  readonly plan: Plan;
  readonly tally: RunTally;
  /** Undefined if the journal could not be written. */
  readonly report: Report | undefined;
  readonly stop: Stop | null;
  readonly agentExitCode: number;
  readonly durationMs: number;
}

/** After a stop, the agent has this long to show the refusal and exit by itself. */
const SHOW_REFUSAL_MS = 2000;
/** How often a run records its active time, lists its processes, and checks the ledger for a kill that it was not told of. */
const TICK_MS = 1000;
const DRAIN_MS = 500;
/** An agent that has sent nothing for this long may be calling its model directly. One with a recipe is more likely just slow to start. */
const SILENCE_MS = { withRecipe: 20_000, without: 5000 };

/** Runs an agent behind private ports, as one session. During an emergency stop, it starts nothing and returns the halt. */
export async function runAgent(
  request: RunRequest,
  settings: Settings,
  session = newSessionId(),
): Promise<RunEnding | { halt: Halt }> {
  const { command, env, cwd, name } = request;
  const tally = new RunTally();
  const log = await createLogger({ level: 'warn', destination: tally });
  const services = new RunningServices(
    { ...settings, clients: [], keysRequired: false, allow: { hosts: [], origins: [], anonymous: false } },
    log,
    { isRun: true },
  );
  services.events
    .on('request', (record, details) => tally.add(record, details))
    .on('decision', (decision) => tally.note(decision));

  await services.startTracing();
  const place = { cwd, home: env.HOME || homedir(), hermesHome: env.HERMES_HOME || undefined };
  const about = { home: settings.home, userHome: place.home, folder: cwd, session, name };
  let child: Child | undefined;
  // Once the agent has the terminal, warnings are held until it exits.
  const say = (words: string): void => (child ? tally.warn(words) : tell(words));
  const recorder = new Recorder({ ...about, snapshots: settings.run.snapshots, say });
  const witness = new RunWitness(recorder, tally);
  const handles: ListenerHandle[] = [];
  let plan: Plan | undefined;
  let silence: NodeJS.Timeout | undefined;
  try {
    // Before the plan, because a recipe may run the agent to ask for its settings.
    await services.ledger.refreshControls();
    const halt = services.ledger.controls.haltOn('');
    if (halt) return { halt };

    plan = await makePlan(request, settings, async ({ upstreams, secret }) => {
      const options = { host: '127.0.0.1', port: 0, upstreams, secret, sessionName: session, place, witness };
      const handle = await listen(services, options);
      handles.push(handle);
      return handle.url;
    });
    await recorder.start();
    for (const line of protectionsOf(settings, recorder.describe(), plan.confinement)) tell(line);

    mkdirSync(plan.folder, { mode: PRIVATE_FOLDER });
    for (const [file, content] of plan.files) writeFileSync(file, content, { mode: PRIVATE_FILE });
    const { recipe, args, confinement } = plan;
    const sandbox = confinement.isOn ? prepareSandbox({ cwd, env, recipe }, settings, plan.folder) : [];
    const startedAt = Date.now();
    child = await startChild({ command, args, env: { ...env, ...plan.env }, id: session, sandbox });
    if (!recipe) silence = warnOfSilence(SILENCE_MS.without, tally, handles);
    // On a terminal, the agent may be waiting for its first prompt, and a warning would spoil its screen.
    else if (!isatty(0)) silence = warnOfSilence(SILENCE_MS.withRecipe, tally, handles);
    const agent = recipe?.command ?? printable(basename(command), 40);
    const launched = services.governor.launch({ id: session, client: '', name, agent, parent: null, folder: cwd });
    const [stop] = await Promise.all([supervise(services, session, child, { tally, witness }), launched]);
    const [agentExitCode, durationMs] = [await child.exited, Date.now() - startedAt];

    services.governor.endQuestions();
    await Promise.all(handles.splice(0).map((handle) => handle.close(DRAIN_MS)));
    const { state, words } = outcomeOf({ tally, stop, agentExitCode });
    services.governor.noteRun(session, state);
    await recorder.finish(words, tally.totals, tally.masked);
    return { session, plan, tally, report: recorder.report(), stop, agentExitCode, durationMs };
  } finally {
    clearInterval(silence);
    if (!child) recorder.discard();
    if (plan) rmSync(plan.folder, { recursive: true, force: true });
    await Promise.all(handles.map((handle) => handle.close(DRAIN_MS)));
    await services.close(FLUSH_MS);
  }
}

function tell(words: string): void {
  process.stderr.write(`uhaa: ${printable(words, 2000)}\n`);
}

/** Warns once, and straight to stderr, so that the user can stop an ungoverned agent before it does harm. */
function warnOfSilence(afterMs: number, tally: RunTally, handles: readonly ListenerHandle[]): NodeJS.Timeout {
  const timer = setInterval(() => {
    // A slow first reply is not counted until it ends.
    if (handles.some((handle) => handle.isBusy())) return;
    clearInterval(timer);
    if (tally.hasGoverned) return;
    tell(
      'warning: no request has come through the proxy yet. If the agent is already working, it is calling its model directly and is not governed.',
    );
  }, afterMs);
  return timer;
}

/** Waits for the agent's end or for a stop. Either way, it then ends every process that the agent started. */
async function supervise(
  { governor, ledger, events, settings }: RunningServices,
  session: string,
  child: Child,
  { tally, witness }: { readonly tally: RunTally; readonly witness: RunWitness },
): Promise<Stop | null> {
  let timer: NodeJS.Timeout | undefined;
  const stopped = new Promise<Stop>((resolve) => {
    events.on('stop', (_session, stop) => resolve(stop));
    timer = setInterval(async () => {
      child.tree.refresh();
      governor.noteRun(session, witness.isIdle && settings.policy.preset !== 'unattended' ? 'waiting' : 'running');
      const stop = (await ledger.session(session))?.stop;
      if (stop) resolve(stop);
    }, TICK_MS);
  });
  const stop = await Promise.race([stopped, child.exited.then(() => null)]);
  clearInterval(timer);

  // List the agent's processes before it exits and orphans them.
  child.tree.refresh();
  const left = child.exited.then(() => true);
  // A stop that refused no request leaves the agent nothing to show.
  const hasLeft = (await within(100, left)) || (tally.refusal !== null && (await within(SHOW_REFUSAL_MS, left)));
  await child.tree.end();
  if (!hasLeft) resetTerminal();
  return stop;
}
