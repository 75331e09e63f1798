import type { Command } from 'commander';
import { printable } from '../base/text.ts';
import { readControls } from '../operator/controls.ts';
import { ruleLabel } from '../operator/decision-words.ts';
import {
  formatCompact,
  formatCost,
  formatCount,
  formatElapsed,
  formatTokens,
  formatTotals,
} from '../operator/figures.ts';
import {
  agentBeside,
  blockInWords,
  coverOf,
  guardsOff,
  type Inherited,
  inheritedBlockInWords,
  titleOf,
  troubleOf,
  withInherited,
} from '../operator/standing.ts';
import { sessionView } from '../operator/views.ts';
import {
  type FleetEntry,
  type FleetFilter,
  type FleetSummary,
  flaggedIds,
  fleetIds,
  fleetSummary,
  fleetTree,
  stateOf,
} from '../store/sql/read-fleet.ts';
import { blockedSessions, sessionsById } from '../store/sql/read-sessions.ts';
import type { Store } from '../store/store.ts';
import type { SessionRecord } from '../store/types.ts';
import { clientOption, configOption, examples, jsonOption, printJson, sinceOption } from './shared.ts';
import { type Column, Table } from './table.ts';
import { fit, formatMoment, paint, printLines, type Style, terminalWidth, wrap } from './terminal.ts';
import { excuseAbsence, haltLines, withLedger } from './with-ledger.ts';

/**
 * Without `--all`, only this many sessions are listed. Flagged ones get half at most, so old stops cannot hide live
 * agents.
 */
const ROWS = 40;
const NEWEST_BRIEF = 3;
const EVERY = Number.MAX_SAFE_INTEGER;
const CHUNK = 2000;
type Row = FleetEntry & Inherited;

const STATE_STYLES: Record<string, Style> = {
  stopped: 'red',
  held: 'red',
  blocked: 'red',
  flagged: 'yellow',
  failing: 'yellow',
  'would stop': 'yellow',
  failed: 'yellow',
  interrupted: 'yellow',
  'cut off': 'yellow',
  active: 'green',
  finished: 'dim',
  idle: 'dim',
};

const COLUMNS: readonly Column<Row>[] = [
  { title: 'ID', text: ({ session, depth }) => `${branch(depth)}${session.id}` },
  { title: 'AGENT', text: ({ session }) => labelOf(session), cutTo: 12 },
  { title: 'STATE', text: statusOf, style: (row) => STATE_STYLES[statusOf(row)] },
  { title: 'REQS', text: ({ session }) => formatCompact(session.totals.requests), right: true },
  { title: 'TOKENS', text: ({ session }) => formatTokens(session.totals), right: true },
  { title: 'COST', text: ({ session }) => formatCost(session.totals), right: true },
  { title: 'SEEN', text: ({ session }) => ageOf(session.lastSeenAt), right: true, optional: true },
  { title: 'MODEL', text: ({ session }) => session.model, cutTo: 8, optional: true },
];

export function register(program: Command): void {
  program
    .command('fleet')
    .description('list sessions, those in trouble first')
    .option('--all', 'list every session, as --json always does')
    .addOption(sinceOption('show only those seen since'))
    .addOption(clientOption())
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa fleet', `uhaa fleet --json | jq '.[] | select(.state == "stopped")'`))
    .action(fleet);
}

async function fleet(options: FleetFilter & { all?: true; json?: true }, command: Command): Promise<void> {
  const filter = { since: options.since, client: options.client };
  try {
    await withLedger(command, (store) =>
      options.json ? printAsJson(store, filter) : printFleet(store, options.all ?? false, filter),
    );
  } catch (error) {
    excuseAbsence(error);
    if (options.json) printJson([]);
  }
}

/** The ids are taken at one moment, so that none is missed or repeated while traffic reorders the fleet. */
async function printAsJson(store: Store, filter: FleetFilter): Promise<void> {
  const ids = await fleetIds(store, { ...filter, limit: EVERY });
  let pending = '[';
  for (const chunk of chunksOf(ids)) {
    const lines: string[] = [];
    for (const session of await sessionsById(store, chunk)) {
      lines.push(pending === '[' ? pending : `${pending},`);
      pending = `  ${JSON.stringify(sessionView(session))}`;
    }
    if (!(await printLines(lines))) return;
  }
  await printLines(pending === '[' ? ['[]'] : [pending, ']']);
}

export async function printFleet(store: Store, all: boolean, filter: FleetFilter = {}): Promise<void> {
  const summary = await fleetSummary(store, filter);
  const { halts, blocks } = await readControls(store);
  const live = new Set((await blockedSessions(store)).map(({ block }) => block?.identity));
  const inherited = blocks.filter(({ identity }) => !live.has(identity)).map(inheritedBlockInWords);
  await printLines([...haltLines(halts), ...inherited.map((line) => paint(printable(line, 2000), 'red'))]);
  if (summary.sessions === 0) {
    const isFiltered = filter.since !== undefined || filter.client !== undefined;
    await printLines([
      isFiltered
        ? 'No session matches.'
        : 'No sessions yet. They appear here once an agent has sent a request through the proxy.',
    ]);
    return;
  }
  const isFolded = !all && summary.sessions > ROWS;
  const ids = isFolded ? await noteworthy(store, filter) : await fleetIds(store, { ...filter, limit: EVERY });
  let table: Table<Row> | undefined;
  let shown = 0;
  for (const chunk of chunksOf(ids)) {
    const entries = withInherited(await fleetTree(store, chunk));
    const lines: string[] = [];
    if (!table) {
      table = new Table(COLUMNS, entries);
      lines.push(table.header());
    }
    for (const entry of entries) lines.push(table.line(entry), ...notesOn(entry));
    shown += entries.length;
    if (!(await printLines(lines))) return;
  }
  const footer = [...(isFolded ? await leftOut(store, summary.sessions - shown, filter) : []), ...totalsOf(summary)];
  await printLines(['', ...footer.flatMap((line) => wrap(line, 0))]);
}

function* chunksOf(ids: readonly string[]): Generator<string[]> {
  for (let start = 0; start < ids.length; start += CHUNK) yield ids.slice(start, start + CHUNK);
}

async function noteworthy(store: Store, filter: FleetFilter): Promise<string[]> {
  const flagged = await flaggedIds(store, ROWS / 2, filter);
  const ordinary = await fleetIds(store, {
    ...filter,
    kinds: ['ordinary'],
    limit: ROWS - NEWEST_BRIEF - flagged.length,
  });
  return [...flagged, ...ordinary, ...(await fleetIds(store, { ...filter, kinds: ['brief'], limit: NEWEST_BRIEF }))];
}

async function leftOut(store: Store, hidden: number, filter: FleetFilter): Promise<string[]> {
  const folded = (await fleetSummary(store, { ...filter, kinds: ['brief'] })).sessions - NEWEST_BRIEF;
  const others = hidden - Math.max(0, folded);
  const parts = [
    ...(folded > 0 ? [formatCount(folded, 'one-request session')] : []),
    ...(others > 0 ? [formatCount(others, 'older session')] : []),
  ];
  return parts.length > 0 ? [`Not shown: ${parts.join(' and ')}. --all lists them.`] : [];
}

function totalsOf(summary: FleetSummary): string[] {
  const states = Object.entries({ active: summary.active, stopped: summary.stopped, 'would stop': summary.wouldStop })
    .flatMap(([state, count]) => (count > 0 ? `${count.toLocaleString('en-US')} ${state}` : []))
    .join(', ');
  const legend = [
    ...(summary.estimated > 0 ? ['~ estimated'] : []),
    ...(summary.unpriced > 0 && summary.usd > 0 ? ['+ some unpriced'] : []),
  ].join(', ');
  return [
    `${formatCount(summary.sessions, 'session')}${states && `: ${states}`}`,
    `${formatTotals(summary)}${legend && ` (${legend})`}`,
  ];
}

/** Causes are too long for a column, so they go under the row. */
function notesOn({ session, depth, heldBy, inheritedGrants, block }: Row): string[] {
  const { stop, wouldStop, grants } = session;
  const trouble = troubleOf(session, session.totals.requests);
  const note = (text: string, style: Style): string =>
    paint(fit(`${' '.repeat(branch(depth).length + 2)}${text}`, terminalWidth()), style);
  return [
    ...(stop ? [note(`${ruleLabel(stop.code)}: ${stop.reason}`, 'red')] : []),
    ...(!stop && wouldStop.length > 0
      ? [note(`enforcing would have stopped it: ${wouldStop.map(ruleLabel).join(', ')}`, 'yellow')]
      : []),
    ...(heldBy && !stop ? [note(`held by its ancestor ${heldBy}`, 'red')] : []),
    // This line is never cut or wrapped, so that its command can be copied.
    ...(block ? [paint(`  ${printable(blockInWords(block), 2000)}`, 'red')] : []),
    ...(trouble ? [note(trouble, 'yellow')] : []),
    ...[...grants, ...inheritedGrants].map((grant) => {
      const source = grant.session === session.id ? '' : 'inherited ';
      const style = guardsOff([grant]) ? 'yellow' : 'dim';
      return note(`${source}grant ${grant.id} until ${formatMoment(grant.expiresAt)}: ${coverOf(grant)}`, style);
    }),
  ];
}

function branch(depth: number): string {
  return depth === 0 ? '' : `${' '.repeat(Math.min(depth, 4) - 1)}└ `;
}

function labelOf(session: SessionRecord): string {
  return [session.client, !session.parent && agentBeside(session), titleOf(session)].filter(Boolean).join(' ');
}

function statusOf({ session, heldBy, block }: Row): string {
  if (session.stop) return 'stopped';
  if (block) return 'blocked';
  if (heldBy) return 'held';
  if (session.wouldStop.length > 0) return 'would stop';
  if (session.runState) return stateOf(session, Date.now());
  if (Object.values(session.flagged).some(Boolean)) return 'flagged';
  return troubleOf(session, session.totals.requests) ? 'failing' : stateOf(session, Date.now());
}

function ageOf(at: number): string {
  const seconds = Math.floor((Date.now() - at) / 1000);
  return seconds < 1 ? 'now' : formatElapsed(seconds * 1000);
}
