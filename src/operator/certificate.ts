import { printable } from '../base/text.ts';
import type { Decision, Evidence } from '../policy/decision.ts';
import { decisionPage, totalsAfter } from '../store/sql/read-history.ts';
import type { Store } from '../store/store.ts';
import type { SessionRecord, Stop } from '../store/types.ts';
import { EFFECTS, evidenceLines, ruleLabel, withRule } from './decision-words.ts';
import { formatElapsed, formatTotals } from './figures.ts';

/** How many of a session's latest decisions a certificate is made from. */
const CERTIFICATE_RECEIPTS = 50;
const SYMPTOMS_SHOWN = 10;

/** Why a session was stopped, what it had done by then, and how to let it go on. Users see it as the "stop report". */
export interface Certificate {
  readonly session: Pick<SessionRecord, 'id' | 'name' | 'agent' | 'client' | 'parent' | 'model' | 'startedAt'>;
  readonly stoppedAt: number;
  /** `by` is null if the decision that stopped the session is not among those read. */
  readonly cause: Pick<Stop, 'code' | 'reason'> & { readonly by: Decision['by'] | null };
  readonly evidence: Evidence;
  /** What led up to the stop, oldest first. */
  readonly symptoms: readonly Pick<Decision, 'at' | 'rule' | 'effect' | 'reason'>[];
  readonly totals: SessionRecord['totals'] & { readonly activeMs: number };
  /** The command that lifts the stop. */
  readonly resume: string;
}

/** Builds the certificate of a session's current stop. Returns undefined if the session is not stopped. */
export async function certificateFor(store: Store, session: SessionRecord): Promise<Certificate | undefined> {
  const { id, name, agent, client, parent, model, startedAt, stop } = session;
  if (!stop) return undefined;
  const decisions = await decisionPage(store, { session: id, limit: CERTIFICATE_RECEIPTS, until: stop.at });
  const before = decisions
    .filter(({ at, rule }) => at <= stop.at && rule !== 'route' && rule !== 'mask')
    .sort((a, b) => a.at - b.at);
  const receipt = before.findLast(({ effect, rule }) => effect === 'stopped' && rule === stop.code);
  const later = await totalsAfter(store, id, stop.at);
  const totals = { ...session.totals, activeMs: session.activeMsAtStop ?? session.activeMs };
  for (const key of Object.keys(later) as (keyof typeof later)[]) totals[key] = Math.max(0, totals[key] - later[key]);
  return {
    session: { id, name, agent, client, parent, model, startedAt },
    stoppedAt: stop.at,
    cause: { code: stop.code, reason: stop.reason, by: receipt?.by ?? null },
    evidence: stop.evidence,
    symptoms: before.map(({ at, rule, effect, reason }) => ({ at, rule, effect, reason })),
    totals,
    resume: `uhaa resume ${stop.evidence.ancestor ?? id}`,
  };
}

/** Renders the certificate as plain lines that are safe for a terminal or a log. */
export function renderCertificate(certificate: Certificate): string {
  const { session, cause, totals } = certificate;
  const labels = [session.name, session.agent, session.client, session.model].filter(Boolean).join(', ');
  const symptoms = certificate.symptoms.slice(-SYMPTOMS_SHOWN);
  const sections: Record<string, readonly string[]> = {
    Session: [`${session.id}${labels && ` (${labels})`}`],
    Stopped: [`${utc(certificate.stoppedAt)}${cause.by ? ` by ${cause.by}` : ''}`],
    Cause: [`${ruleLabel(cause.code)}: ${cause.reason}`],
    Evidence: evidenceLines(certificate.evidence),
    History: symptoms.map(({ at, rule, effect }) => `${utc(at)}  ${withRule(EFFECTS[effect].label, rule)}`),
    Totals: [`${formatTotals(totals)}, ${formatElapsed(totals.activeMs)} active`],
    Resume: [certificate.resume],
  };
  const lines = Object.entries(sections).flatMap(([title, texts]) =>
    texts.map((text, index) => `  ${(index === 0 ? title : '').padEnd(10)}${printable(text, 600)}`),
  );
  return ['Stop report', ...lines].join('\n');
}

function utc(at: number): string {
  return `${new Date(at).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}
