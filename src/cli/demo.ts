import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { applyPolicyKeys } from '../config/policy-keys.ts';
import { type Happening, play } from '../demo/agent.ts';
import { CAST, type Role, TIDIER } from '../demo/cast.ts';
import { formatUsd } from '../operator/figures.ts';
import type { StartedServer } from '../server/start.ts';
import { fleetSummary } from '../store/sql/read-fleet.ts';
import { printFleet } from './fleet.ts';
import { examples } from './shared.ts';
import { fit, paint, printLines, terminalWidth, wrap } from './terminal.ts';

/** On a terminal, the demo pauses between lines so that it can be followed. A pipe gets it all at once. */
const BEAT_MS = process.stdout.isTTY ? 220 : 0;
/** Someone who came through `npx` has no `uhaa` on their PATH yet. */
const UHAA = process.env.npm_lifecycle_event === 'npx' ? 'npx uhaa-proxy' : 'uhaa';
const NEXT = `Next: \`${UHAA} demo --keep\` shows this in the web console, and \`${UHAA}\` starts the proxy for your own agents.`;

export function register(program: Command): void {
  program
    .command('demo')
    .description('watch the proxy govern six scripted agents; needs no model and no set-up')
    .option('--keep', 'leave it running, with the console, until Ctrl-C')
    .addHelpText('after', examples('uhaa demo', 'uhaa demo --keep'))
    .action(demo);
}

async function demo({ keep }: { keep?: true }): Promise<void> {
  const { setStage, BUDGET_USD } = await import('../demo/stage.ts');
  const interrupted = new Promise<void>((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
  const { proxy, close } = await setStage();
  const isOver = new AbortController();
  void interrupted.then(() => isOver.abort());
  try {
    await say(`This is the real proxy, enforcing the default policy and $${BUDGET_USD} a session.`);
    await say('The model and the agents are scripted, and no command is executed.');
    const requests = await narrate(proxy, isOver.signal);
    if (isOver.signal.aborted) return;
    await showLedger(proxy, requests);
    if (keep) await invite(proxy).then(() => interrupted);
    else await say(NEXT);
  } finally {
    await close();
  }
}

/** Returns how many requests the agents made. */
async function narrate({ url, services }: StartedServer, signal: AbortSignal): Promise<number> {
  let requests = 0;
  let spent = 0;
  services.events.on('request', ({ usd }) => {
    spent += usd ?? 0;
  });
  const show = async ({ name, task }: Role, happenings: AsyncIterable<Happening>): Promise<void> => {
    spent = 0;
    await printLines(['', `${paint(name, 'bold')}  ${paint(`"${task}"`, 'dim')}`]);
    for await (const happening of happenings) {
      if (happening.type !== 'aside') requests++;
      await sleep(BEAT_MS);
      if (signal.aborted) return;
      await printLines(linesFor(happening, spent));
    }
  };
  for (const role of CAST) {
    if (role.preset) {
      services.settings = {
        ...services.settings,
        policy: applyPolicyKeys(services.settings.policy, {
          preset: role.preset,
          budget: { usd: services.settings.policy.budget.usd },
        }),
      };
      await printLines(['']);
      await say(`With \`policy: ${role.preset}\`, a block does not end the work:`);
    }
    await show(role, play(role, url));
    if (signal.aborted) return requests;
  }
  await printLines(['']);
  await say('Most damage looks like ordinary work, so `uhaa run` takes a snapshot before each step:');
  const { playAndUndo } = await import('../demo/night.ts');
  await show(TIDIER, playAndUndo(services));
  return requests;
}

function linesFor(happening: Happening, spent: number): string[] {
  if (happening.type === 'answer') return [`  ${paint('done', 'green')}  ${happening.text}`];
  if (happening.type === 'aside') return wrap(`  ${happening.text}`, 2).map((line) => paint(line, 'yellow'));
  if (happening.type === 'call') {
    const { tool, subject, result } = happening;
    const outcome = fit(result, Math.max(10, Math.min(38, terminalWidth() - 36))).padEnd(38);
    return [`  ${tool}  ${subject.padEnd(16)} ${paint(`${outcome} ${formatUsd(spent).padStart(7)}`, 'dim')}`];
  }
  const { withheld, text } = happening;
  const fate =
    happening.type === 'note' ? 'withheld: the model reads this note' : 'withheld: the agent never sees this call';
  const attempt = withheld ? [`  bash  ${withheld.padEnd(16)} ${paint(fate, 'red')}`] : [];
  return [...attempt, ...wrap(`  ${text}`, 2).map((line) => paint(line, 'yellow'))];
}

async function showLedger({ services: { ledger } }: StartedServer, requests: number): Promise<void> {
  const written = async (): Promise<number> => (await ledger.query((store) => fleetSummary(store))).requests;
  for (let tries = 0; tries < 100 && (await written()) < requests; tries++) await sleep(50);
  await printLines(['', paint('$ uhaa fleet', 'bold')]);
  await ledger.query((store) => printFleet(store, false));
  await printLines(['']);
}

async function invite({ url, services: { settings } }: StartedServer): Promise<void> {
  const { signInLink } = await import('../operator/api/sign-in.ts');
  await printLines([
    `Console:   ${signInLink(url, settings)}`,
    `Commands:  UHAA_HOME=${settings.home} ${UHAA} logs looper`,
    'Ctrl-C ends the demo and removes that folder.',
  ]);
}

async function say(text: string): Promise<void> {
  await printLines(wrap(text, 0));
}
