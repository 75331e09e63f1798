import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, InvalidArgumentError } from 'commander';
import { printable } from '../base/text.ts';
import { parseCount } from '../base/units.ts';
import { type Certificate, certificateFor } from '../operator/certificate.ts';
import { formatTotals } from '../operator/figures.ts';
import { findSession } from '../operator/orders.ts';
import { blockInWords, coverOf, type Inherited, troubleOf, withInherited } from '../operator/standing.ts';
import { decisionView, requestView, sessionView } from '../operator/views.ts';
import { type FleetEntry, fleetTree, stateOf } from '../store/sql/read-fleet.ts';
import {
  decisionPage,
  type Page,
  requestPage,
  type StoredDecision,
  type StoredRequest,
} from '../store/sql/read-history.ts';
import { blockedSessions } from '../store/sql/read-sessions.ts';
import { faultOf } from '../store/sql/sql.ts';
import type { Store } from '../store/store.ts';
import type { SessionRecord } from '../store/types.ts';
import { clientOption, configOption, examples, jsonOption, printJson, sinceOption } from './shared.ts';
import { formatMoment, paint, printLines, wrap } from './terminal.ts';
import { interleave, isDecision, Timeline, type TimelineEvent } from './timeline.ts';
import { certificateLines, excuseAbsence, SESSION_HELP, withLedger } from './with-ledger.ts';

const DEFAULT_LIMIT = { table: 50, json: 1000 };
const FOLLOW_EVERY_MS = 250;
const FOLLOW_ROWS = 2000;

interface LogsOptions {
  readonly follow?: true;
  readonly since?: number;
  readonly client?: string;
  readonly limit?: number;
  readonly json?: true;
}

interface History {
  readonly session: SessionRecord | undefined;
  readonly page: Page;
  readonly requests: readonly StoredRequest[];
  readonly decisions: readonly StoredDecision[];
  /** There are earlier rows than these. */
  readonly truncated: boolean;
  readonly certificate: Certificate | undefined;
}

export function register(program: Command): void {
  program
    .command('logs')
    .description('show the latest requests and decisions, of all sessions or of one')
    .argument('[id]', SESSION_HELP)
    .option('-f, --follow', 'keep showing new ones; with --json, one object per line')
    .option(
      '-n, --limit <count>',
      `how many requests, and how many decisions (default: ${DEFAULT_LIMIT.table}, or ${DEFAULT_LIMIT.json} with --json)`,
      countArgument,
    )
    .addOption(sinceOption('show only those since'))
    .addOption(clientOption())
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa logs --follow', 'uhaa logs k3f9'))
    .action(logs);
}

function countArgument(text: string): number {
  const count = parseCount(text);
  if (!count) throw new InvalidArgumentError('Use a whole number above 0.');
  return count;
}

async function logs(id: string | undefined, options: LogsOptions, command: Command): Promise<void> {
  for (let isFirst = true; ; isFirst = false) {
    try {
      return await withLedger(command, (store) => show(store, id, options));
    } catch (error) {
      if (id !== undefined || faultOf(error) !== 'absent') throw error;
      if (isFirst) excuseAbsence(error);
    }
    if (!options.follow) break;
    await sleep(FOLLOW_EVERY_MS * 4);
  }
  if (options.json) printJson({ requests: [], decisions: [], truncated: false });
}

async function show(store: Store, id: string | undefined, options: LogsOptions): Promise<void> {
  const history = await historyOf(store, id, options);
  const { session, requests, decisions, truncated, certificate } = history;
  const events = interleave(requests, decisions);
  if (options.json && options.follow) {
    await printLines(jsonLines(events));
    await follow(store, history, jsonLines);
  } else if (options.json) {
    const own = session && { session: sessionView(session), certificate: certificate ?? null };
    printJson({ ...own, requests: requests.map(requestView), decisions: decisions.map(decisionView), truncated });
  } else {
    const timeline = new Timeline(requests, session !== undefined);
    // If older requests are left out, older decisions are too. Otherwise that time would seem to have had no requests.
    const shown = session || !truncated ? events : events.filter(({ at }) => at >= earliest(requests));
    const entry = session && withInherited(await fleetTree(store, [session.id])).at(-1);
    await printLines([
      ...(entry ? [...introduce(entry), ''] : []),
      ...(truncated ? [paint('There are earlier rows; a higher --limit shows them.', 'dim')] : []),
      ...(events.length > 0 || options.follow ? [timeline.header(), ...timeline.lines(shown)] : ['No requests yet.']),
      ...(certificate ? ['', ...certificateLines(certificate)] : []),
      ...(session ? [] : await standingBlocks(store)),
    ]);
    if (options.follow) await follow(store, history, (fresh) => timeline.lines(fresh));
  }
}

async function standingBlocks(store: Store): Promise<string[]> {
  const blocked = await blockedSessions(store);
  return [...new Set(blocked.flatMap(({ block }) => (block ? printable(blockInWords(block), 2000) : [])))];
}

async function historyOf(store: Store, id: string | undefined, options: LogsOptions): Promise<History> {
  const { since, client, limit = DEFAULT_LIMIT[options.json ? 'json' : 'table'] } = options;
  const session = id === undefined ? undefined : await findSession(store, id);
  const page = { session: session?.id, since, client, limit: limit + 1 };
  const [requests, decisions] = await Promise.all([requestPage(store, page), decisionPage(store, page)]);
  return {
    session,
    page,
    requests: requests.slice(-limit),
    decisions: decisions.slice(-limit),
    truncated: requests.length > limit || decisions.length > limit,
    certificate: session && (await certificateFor(store, session)),
  };
}

/** Prints new rows until stdout is closed or a signal ends the process. */
async function follow(
  store: Store,
  history: History,
  render: (events: readonly TimelineEvent[]) => string[],
): Promise<void> {
  const page = { ...history.page, limit: FOLLOW_ROWS };
  let lastRequest = history.requests.at(-1)?.seq ?? 0;
  let lastDecision = history.decisions.at(-1)?.seq ?? 0;
  for (;;) {
    const requests = await requestPage(store, { ...page, after: lastRequest });
    const decisions = await decisionPage(store, { ...page, after: lastDecision });
    lastRequest = requests.at(-1)?.seq ?? lastRequest;
    lastDecision = decisions.at(-1)?.seq ?? lastDecision;
    if (!(await printLines(render(interleave(requests, decisions))))) return;
    if (requests.length < FOLLOW_ROWS && decisions.length < FOLLOW_ROWS) await sleep(FOLLOW_EVERY_MS);
  }
}

function earliest(requests: readonly StoredRequest[]): number {
  return requests.reduce((least, { at }) => Math.min(least, at), requests[0]?.at ?? 0);
}

function jsonLines(events: readonly TimelineEvent[]): string[] {
  return events.map((event) =>
    JSON.stringify(
      isDecision(event) ? { type: 'decision', ...decisionView(event) } : { type: 'request', ...requestView(event) },
    ),
  );
}

const VERBS: Readonly<Record<string, string>> = {
  finished: 'has',
  failed: 'has',
  interrupted: 'was',
  'cut off': 'was',
};

function introduce({ session, heldBy, inheritedGrants, block }: FleetEntry & Inherited): string[] {
  const { id, client, agent, name, parent, folder, totals, grants } = session;
  const labels = [client, agent, name, folder && `in ${folder}`, parent && `sub-agent of ${parent}`]
    .filter(Boolean)
    .join(', ');
  const held = block ? 'blocked' : heldBy && `held by its ancestor ${heldBy}`;
  const state = held && !session.stop ? held : stateOf(session, Date.now());
  const trouble = troubleOf(session, totals.requests);
  return [
    `Session ${id}${labels && ` (${labels})`} ${VERBS[state] ?? 'is'} ${state}${trouble ? `: ${trouble}` : ''}.`,
    `${formatTotals(totals)}, since ${formatMoment(session.startedAt)}.`,
    ...[...grants, ...inheritedGrants].map((grant) => {
      const source = grant.session === id ? '' : ` of ${grant.session}`;
      return `Grant ${grant.id}${source}: ${coverOf(grant)} until ${formatMoment(grant.expiresAt)} (${grant.reason}).`;
    }),
  ]
    .flatMap((line) => wrap(line, 2))
    .concat(block ? printable(blockInWords(block), 2000) : []);
}
