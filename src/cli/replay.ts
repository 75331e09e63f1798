import type { Command } from 'commander';
import { createLogger } from '../base/log.ts';
import { loadSettings } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { type Intervention, Replay } from '../governor/replay.ts';
import { formatCompact, formatCount, formatUsd } from '../operator/figures.ts';
import { addSpend, NO_SPEND } from '../policy/budget.ts';
import { NOT_REPLAYED, ruleFor, rulesInWords } from '../policy/rules/index.ts';
import { openStore } from '../store/open.ts';
import { requestsSince } from '../store/sql/read-history.ts';
import { DAY_MS } from '../store/sql/totals.ts';
import {
  configOption,
  durationArgument,
  examples,
  jsonOption,
  policyOption,
  printJson,
  readSettings,
} from './shared.ts';
import { type Column, tableLines } from './table.ts';
import { formatMoment, printLines, wrap } from './terminal.ts';
import { excuseAbsence } from './with-ledger.ts';

const ROWS = 40;

const COLUMNS: readonly Column<Intervention>[] = [
  { title: 'SESSION', text: ({ session }) => session },
  { title: 'WOULD BE', text: ({ effect }) => effect, style: ({ effect }) => (effect === 'stopped' ? 'red' : 'yellow') },
  { title: 'FOR', text: ({ code }) => code },
  { title: 'AT', text: ({ request }) => `request ${request}` },
  { title: 'SAVED', text: ({ saved }) => `${formatCompact(saved.tokens)} tokens`, right: true },
  { title: 'COST', text: ({ saved }) => formatUsd(saved.usd), right: true },
  { title: 'WHEN', text: ({ at }) => formatMoment(at), optional: true },
];

export function register(program: Command): void {
  program
    .command('replay')
    .description('show what a policy would have done to the recorded traffic')
    .option('--since <duration>', 'how far back to go (default: 7d)', durationArgument)
    .addOption(configOption())
    .addOption(policyOption())
    .addOption(jsonOption())
    .addHelpText('after', examples('uhaa replay --config stricter.yaml --since 24h', 'uhaa replay --policy strict'))
    .action(replay);
}

async function replay(options: { since?: number; json?: true }, command: Command): Promise<void> {
  const settings = await readSettings(command);
  const replayer = new Replay(settings, await createLogger({ level: 'error' }));
  await feed(replayer, settings, Date.now() - (options.since ?? 7 * DAY_MS)).catch(excuseAbsence);

  const { requests, sessions, unpriced } = replayer;
  const interventions = replayer.interventions.toSorted(
    (a, b) => b.saved.usd - a.saved.usd || b.saved.tokens - a.saved.tokens,
  );
  const saved = interventions.reduce((total, each) => addSpend(total, each.saved), NO_SPEND);
  if (options.json) return printJson({ requests, sessions, unpriced, saved, interventions, notReplayed: NOT_REPLAYED });

  const shown = interventions.slice(0, ROWS);
  const stopped = new Set(interventions.filter(({ effect }) => effect === 'stopped').map(({ session }) => session));
  const summary = [
    ...(interventions.length > ROWS ? [`Not shown: ${interventions.length - ROWS} more. --json lists them.`] : []),
    `Replayed ${formatCount(requests, 'request')} in ${formatCount(sessions, 'session')} under ${rulesOf(settings)}.`,
    `It would have stopped ${formatCount(stopped.size, 'session')} and saved ${formatCompact(saved.tokens)} tokens, ${formatUsd(saved.usd)}.`,
    ...(unpriced > 0
      ? [`${formatCount(unpriced, 'request')} had no known price. Add \`prices\` to the file to count them.`]
      : []),
    `These rules cannot be replayed, since no conversation text is stored: ${NOT_REPLAYED.map((code) => `${ruleFor(code).label} (${code})`).join(', ')}. Kills, resumes and grants are not replayed either.`,
  ];
  const rows = shown.length > 0 ? [...tableLines(COLUMNS, shown), ''] : [];
  await printLines([...rows, ...summary.flatMap((line) => wrap(line, 0))]);
}

async function feed(replayer: Replay, settings: Settings, since: number): Promise<void> {
  const store = await openStore({ home: settings.home, store: settings.store ?? (await usualStore()) });
  try {
    for await (const record of requestsSince(store, since)) await replayer.add(record);
  } finally {
    await store.close();
  }
}

/** A file that only tries out a policy should not have to say again where the ledger is. */
async function usualStore(): Promise<string | undefined> {
  return (await loadSettings({ env: process.env, keys: 'none' })).store;
}

function rulesOf({ policy }: Settings): string {
  return `policy ${policy.preset} (${rulesInWords(policy)})`;
}
