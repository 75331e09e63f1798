import { formatElapsed, formatRequestCost, formatTokenCount } from '../operator/figures.ts';
import { grantTermsIn } from '../operator/standing.ts';
import type { Effect } from '../policy/decision.ts';
import type { StoredDecision, StoredRequest } from '../store/sql/read-history.ts';
import { type Column, Table } from './table.ts';
import { dateOf, formatMoment, paint, type Style, timeOf, wrap } from './terminal.ts';

export type TimelineEvent = StoredRequest | StoredDecision;

const INDENT = '00:00:00  '.length;
const EFFECT_STYLES: Partial<Record<Effect, Style>> = {
  stopped: 'red',
  refused: 'red',
  replaced: 'yellow',
  asked: 'yellow',
  approved: 'yellow',
  would_stop: 'yellow',
  would_refuse: 'yellow',
  warned: 'yellow',
};

const SESSION: Column<StoredRequest> = { title: 'SESSION', text: (request) => request.session, reserve: 12 };
const COLUMNS: readonly Column<StoredRequest>[] = [
  { title: 'TIME', text: (request) => timeOf(request.at), reserve: 8 },
  SESSION,
  { title: 'MODEL', text: (request) => request.model, reserve: 12, cutTo: 10 },
  { title: 'IN', text: ({ usage }) => formatTokenCount(usage.input, usage.estimated), reserve: 5, right: true },
  { title: 'OUT', text: ({ usage }) => formatTokenCount(usage.output, usage.estimated), reserve: 5, right: true },
  { title: 'COST', text: formatRequestCost, reserve: 8, right: true },
  { title: 'TOOK', text: (request) => formatElapsed(request.durationMs), reserve: 5, right: true, optional: true },
  { title: 'RESULT', text: resultOf, style: styleOf, reserve: 30, cutTo: 20 },
];

export function isDecision(event: TimelineEvent): event is StoredDecision {
  return 'effect' in event;
}

/** Requests and receipts in the order in which they happened. */
export function interleave(requests: readonly StoredRequest[], decisions: readonly StoredDecision[]): TimelineEvent[] {
  return [...requests, ...decisions].sort((a, b) => a.at - b.at);
}

/** Requests as rows of a table, and receipts as sentences between them. */
export class Timeline {
  readonly #table: Table<StoredRequest>;
  readonly #isOneSession: boolean;
  #date = dateOf(Date.now());

  constructor(sample: readonly StoredRequest[], isOneSession: boolean) {
    this.#table = new Table(isOneSession ? COLUMNS.filter((column) => column !== SESSION) : COLUMNS, sample);
    this.#isOneSession = isOneSession;
  }

  header(): string {
    return this.#table.header();
  }

  lines(events: readonly TimelineEvent[]): string[] {
    return events.flatMap((event) => {
      const date = dateOf(event.at);
      const heading = date === this.#date ? [] : [paint(date, 'bold')];
      this.#date = date;
      return [...heading, ...(isDecision(event) ? this.#receipt(event) : [this.#table.line(event)])];
    });
  }

  #receipt(decision: StoredDecision): string[] {
    const { at, session, rule, effect, reason, by, applied, inputsDigest, policyDigest } = decision;
    const cause = ['resume', 'grant', 'route', 'mask'].includes(rule) ? '' : ` (${rule})`;
    const terms = grantTermsIn(decision, formatMoment);
    const sentence = `${timeOf(at)}  ${this.#isOneSession ? '' : `${session}  `}${effect.replace('_', ' ')}${cause}: ${reason}${terms ? ` (${terms})` : ''}`;
    const lines = wrap(sentence, INDENT).map((line) => paint(line, EFFECT_STYLES[effect] ?? 'bold'));
    // It was made safe for a terminal when it was kept.
    lines.push(...(decision.call?.split('\n') ?? []).map((line) => `${' '.repeat(INDENT)}│ ${line}`));
    if (!this.#isOneSession) return lines;
    const digests = `inputs ${inputsDigest.slice(0, 12)}${policyDigest ? `, policy ${policyDigest.slice(0, 12)}` : ''}`;
    const receipt = `by ${by}, ${applied ? 'applied' : 'not applied'}, ${digests}`;
    const details = [...choiceOf(decision), receipt].flatMap((text) => wrap(' '.repeat(INDENT) + text, INDENT));
    return [...lines, ...details.map((line) => paint(line, 'dim'))];
  }
}

/** What the router had to choose from. */
function choiceOf({ rule, evidence: { alternatives = [], classifier } }: StoredDecision): string[] {
  if (rule !== 'route') return [];
  const others = [alternatives].flat().join(', ') || 'none';
  return [`alternatives: ${others}${classifier ? `; classifier: ${classifier}` : ''}`];
}

/** A call is shown with the start of its digest, so that a repeated one is plain to see. */
function resultOf({ outcome, refusal, status, ungoverned, calls }: StoredRequest): string {
  const called = calls.map(({ name, digest }) => `${name}#${digest.slice(0, 4)}`).join(' ');
  const result = {
    completed: called || 'ok',
    refused: `refused ${refusal ?? ''}`,
    replaced: `note${called && ` for ${called}`}`,
    failed: `failed ${status ?? ''}`,
    abandoned: 'client left',
  }[outcome];
  return `${ungoverned ? 'ungoverned: ' : ''}${result}`.trimEnd();
}

function styleOf({ outcome, ungoverned }: StoredRequest): Style | undefined {
  if (outcome === 'refused' || outcome === 'failed') return 'red';
  return ungoverned || outcome !== 'completed' ? 'yellow' : undefined;
}
