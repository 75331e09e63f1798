import { Lru } from '../base/lru.ts';
import { EFFECTS, headlineOf, type Tone, withRule } from '../operator/decision-words.ts';
import { formatElapsed, formatRequestCost, formatTokenCount } from '../operator/figures.ts';
import { grantTermsIn } from '../operator/standing.ts';
import type { StoredDecision, StoredRequest } from '../store/sql/read-history.ts';
import { type Column, Table } from './table.ts';
import { dateOf, formatMoment, paint, type Style, timeOf, wrap } from './terminal.ts';

export type TimelineEvent = StoredRequest | StoredDecision;

const INDENT = '00:00:00  '.length;
const TONE_STYLES: Partial<Record<Tone, Style>> = { bad: 'red', warn: 'yellow' };
/** Bounds the memory that `--follow` uses to count repeated calls. */
const CALLS_COUNTED = 10_000;

/** `called` names the request's tool calls. */
type Row = StoredRequest & { readonly called: string };

const SESSION: Column<Row> = { title: 'SESSION', text: (request) => request.session, reserve: 12 };
const COLUMNS: readonly Column<Row>[] = [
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

/** Merges requests and decisions in the order in which they happened. */
export function interleave(requests: readonly StoredRequest[], decisions: readonly StoredDecision[]): TimelineEvent[] {
  return [...requests, ...decisions].sort((a, b) => a.at - b.at);
}

/** Prints requests as rows of a table, and decisions as sentences between them. */
export class Timeline {
  readonly #table: Table<Row>;
  readonly #isOneSession: boolean;
  readonly #timesSent = new Lru<number>(CALLS_COUNTED);
  #date = dateOf(Date.now());

  constructor(sample: readonly StoredRequest[], isOneSession: boolean) {
    const timesSent = new Lru<number>(CALLS_COUNTED);
    const rows = sample.map((request) => rowOf(request, timesSent));
    this.#table = new Table(isOneSession ? COLUMNS.filter((column) => column !== SESSION) : COLUMNS, rows);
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
      if (isDecision(event)) return [...heading, ...this.#decisionLines(event)];
      return [...heading, this.#table.line(rowOf(event, this.#timesSent))];
    });
  }

  #decisionLines(decision: StoredDecision): string[] {
    const { at, session, rule, effect, reason, by } = decision;
    const headline = withRule(`${headlineOf(decision)}${by === 'operator' ? ' by an operator' : ''}`, rule);
    const terms = grantTermsIn(decision, formatMoment);
    const sentence = `${timeOf(at)}  ${this.#isOneSession ? '' : `${session}  `}${headline}: ${reason}${terms ? ` (${terms})` : ''}`;
    const lines = wrap(sentence, INDENT).map((line) => paint(line, TONE_STYLES[EFFECTS[effect].tone] ?? 'bold'));
    // The call was made safe for a terminal before it was stored.
    lines.push(...(decision.call?.split('\n') ?? []).map((line) => `${' '.repeat(INDENT)}│ ${line}`));
    if (!this.#isOneSession || rule !== 'route') return lines;
    return [...lines, ...wrap(' '.repeat(INDENT) + routerChoices(decision), INDENT).map((line) => paint(line, 'dim'))];
  }
}

function routerChoices({ evidence: { alternatives = [], classifier } }: StoredDecision): string {
  const others = [alternatives].flat().join(', ') || 'none';
  return `alternatives: ${others}${classifier ? `; classifier: ${classifier}` : ''}`;
}

/** Counts the request's calls in `timesSent`, and says of a repeated call how often its session has sent it. */
function rowOf(request: StoredRequest, timesSent: Lru<number>): Row {
  const calls = request.calls.map(({ name, digest }) => {
    const key = `${request.session} ${digest}`;
    const times = (timesSent.get(key) ?? 0) + 1;
    timesSent.set(key, times);
    return times > 1 ? `${name} (sent ${times} times)` : name;
  });
  return { ...request, called: calls.join(', ') };
}

function resultOf({ outcome, refusal, status, ungoverned, called }: Row): string {
  const result = {
    completed: called || 'ok',
    refused: withRule('refused', refusal ?? ''),
    replaced: `withheld ${called}`,
    failed: `failed ${status ?? ''}`,
    abandoned: 'client left',
  }[outcome];
  return `${ungoverned ? 'ungoverned: ' : ''}${result}`.trimEnd();
}

function styleOf({ outcome, ungoverned }: StoredRequest): Style | undefined {
  if (outcome === 'refused' || outcome === 'failed') return 'red';
  return ungoverned || outcome !== 'completed' ? 'yellow' : undefined;
}
