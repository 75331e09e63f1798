import type { ToolStatus } from '../adapter/types.ts';
import type { McpArguments, Tool } from '../transport/channel.ts';
import type { GovernanceEvent, Incident } from '../types.ts';
import { TokenBucket } from './token-bucket.ts';

/** One call. `done` gives the event that tells of it, given the id in the answer. */
export interface Errand {
  readonly tool: Tool;
  readonly args: McpArguments;
  putBack(): void;
  done?(id: string | undefined): GovernanceEvent | undefined;
}

/** `kind` is what like ones share, and `rest` stands for it once there are too many kinds. */
interface Outcome {
  readonly kind: McpArguments;
  readonly rest: McpArguments;
  readonly facts?: Incident['facts'];
}

const MOST = { outcomes: 16, incidents: 100, resolutions: 100, listed: 20 };
/** The server stores 20 findings an hour for an identity. */
const FINDINGS_PACE = { burst: 10, intervalMs: 6 * 60_000 };
const POSTPONED_MS = { first: 2000, longest: 5 * 60_000 };

/** Calls that no request waits for, and that give way to check-ins. Like ones are sent as one, with a count. */
export class Errands {
  readonly #outcomes = new Map<string, Outcome & { readonly count: number }>();
  readonly #incidents = new Map<string, Incident & { readonly count: number }>();
  readonly #resolutions = new Set<string>();
  readonly #findings = new TokenBucket(FINDINGS_PACE);
  #unlisted = 0;
  #postponed = { until: 0, times: 0 };

  get isEmpty(): boolean {
    return this.#outcomes.size + this.#incidents.size + this.#resolutions.size === 0;
  }

  addToolOutcome(tool: string, status: ToolStatus): void {
    const of = (name: string): McpArguments => ({
      outcome_type: status === 'ok' ? 'task_completed' : 'task_failed',
      detail: { tool_name: name, status },
    });
    this.#addOutcome({ kind: of(tool), rest: of('other tools') }, 1);
  }

  /** It becomes a finding and a bad outcome. */
  addIncident(incident: Incident): void {
    const { session, code, isStop, facts } = incident;
    const of = (detail: object): McpArguments => ({
      outcome_type: isStop ? 'task_failed' : 'tool_rejected',
      is_bad: true,
      detail,
    });
    this.#addOutcome({ kind: of({ session, code, what: incident.what }), rest: of({ code }), facts }, 1);
    this.#addIncident(incident, 1);
  }

  addResolution(finding: string): void {
    if (this.#resolutions.size < MOST.resolutions) this.#resolutions.add(finding);
  }

  /** When the next one may go. Infinity if there is none. */
  readyAt(now: number): number {
    if (this.isEmpty) return Infinity;
    const onlyFindings = this.#outcomes.size + this.#resolutions.size === 0;
    return Math.max(this.#postponed.until, onlyFindings ? this.#findings.readyAt(1, now) : 0);
  }

  /** With `isLast`, or with one finding left to store, all incidents go in one. */
  take(now: number, isLast: boolean): Errand | undefined {
    const findings = isLast ? 1 : this.#findings.available(now);
    if (findings > 0 && this.#incidents.size > 0) {
      this.#findings.spend(now);
      return this.#finding(this.#incidents.size > findings ? this.#incidents.size : 1);
    }
    for (const finding of this.#resolutions) {
      this.#resolutions.delete(finding);
      const args = {
        discovery_id: finding,
        status: 'resolved',
        resolution_notes: 'Resumed or approved in uhaa-proxy.',
      };
      const done = (): GovernanceEvent => ({ type: 'resolved', finding });
      return { tool: 'update_finding', args, putBack: () => this.addResolution(finding), done };
    }
    for (const [key, outcome] of this.#outcomes) {
      this.#outcomes.delete(key);
      const { kind, facts, count } = outcome;
      const args = { ...kind, detail: { ...facts, ...(kind.detail as object), count } };
      return { tool: 'record_result', args, putBack: () => this.#addOutcome(outcome, count) };
    }
    return undefined;
  }

  /** For a refusal that will pass. The wait doubles until one is taken. */
  postpone(now: number): void {
    const { times } = this.#postponed;
    this.#postponed = {
      until: now + Math.min(POSTPONED_MS.longest, POSTPONED_MS.first * 2 ** times),
      times: times + 1,
    };
  }

  goOn(): void {
    this.#postponed = { until: 0, times: 0 };
  }

  #finding(size: number): Errand {
    const taken = [...this.#incidents].slice(0, size);
    for (const [key] of taken) this.#incidents.delete(key);
    const incidents = taken.map(([, incident]) => incident);
    const unlisted = this.#unlisted;
    this.#unlisted = 0;
    return {
      tool: 'store_finding',
      args: findingArguments(incidents, unlisted),
      putBack: () => {
        for (const incident of incidents) this.#addIncident(incident, incident.count);
        this.#unlisted += unlisted;
        this.#findings.refund();
      },
      done: (finding) => (finding === undefined ? undefined : { type: 'filed', finding, incidents }),
    };
  }

  #addOutcome(outcome: Outcome, count: number): void {
    const hasRoom = this.#outcomes.size < MOST.outcomes || this.#outcomes.has(JSON.stringify(outcome.kind));
    const kept = hasRoom ? outcome : { kind: outcome.rest, rest: outcome.rest };
    const key = JSON.stringify(kept.kind);
    this.#outcomes.set(key, { ...kept, count: count + (this.#outcomes.get(key)?.count ?? 0) });
  }

  #addIncident(incident: Incident, count: number): void {
    const key = [incident.session, incident.topic, incident.what].join();
    const earlier = this.#incidents.get(key);
    const at = Math.max(incident.at, earlier?.at ?? 0);
    if (!earlier && this.#incidents.size >= MOST.incidents) this.#unlisted += count;
    else this.#incidents.set(key, { ...incident, at, count: count + (earlier?.count ?? 0) });
  }
}

function findingArguments(
  incidents: readonly (Incident & { readonly count: number })[],
  unlisted: number,
): McpArguments {
  const headlines = incidents.map(
    ({ session, what, count }) => `Session ${session} ${what}${count > 1 ? ` (x${count})` : ''}`,
  );
  const listed = incidents
    .slice(0, MOST.listed)
    .map(({ facts }, index) => `${headlines[index]} ${JSON.stringify(facts)}`);
  const total = incidents.reduce((sum, { count }) => sum + count, unlisted);
  const rest = incidents.slice(MOST.listed).reduce((sum, { count }) => sum + count, unlisted);
  const sessions = new Set(incidents.map(({ session }) => session)).size;
  const isOne = incidents.length === 1 && unlisted === 0;
  return {
    summary: `uhaa: ${isOne ? headlines[0] : `${total} stops and flagged calls, in ${sessions}${unlisted ? ' or more' : ''} sessions`}`,
    details: [...listed, ...(rest > 0 ? [`And ${rest} more. See uhaa fleet.`] : [])].join('\n'),
    discovery_type: 'observation',
    severity: 'medium',
    tags: ['uhaa', ...new Set(incidents.map(({ code }) => code))],
  };
}
