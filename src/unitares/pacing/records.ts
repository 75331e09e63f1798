// The messages other than check-ins. They add to the server's record, and no request waits for them.
import type { ToolStatus } from '../adapter/types.ts';
import type { McpArguments } from '../transport/channel.ts';
import type { GovernanceEvent, Incident } from '../types.ts';
import type { Message } from './message.ts';

const MAX_INCIDENTS_KEPT = 100;
const MAX_INCIDENTS_LISTED = 20;

/** How a tool call or a session ended, and how many times. */
export class Outcome implements Message {
  readonly tool = 'record_result';
  readonly topic: string;
  readonly #result: McpArguments;
  readonly #detail: object;
  readonly #generalDetail: object;
  readonly #facts: Incident['facts'];
  #count = 1;

  static ofTool(tool: string, status: ToolStatus): Outcome {
    const result = { outcome_type: status === 'ok' ? 'task_completed' : 'task_failed' };
    return new Outcome(result, { tool_name: tool, status }, { tool_name: 'other tools', status });
  }

  static ofIncident({ session, code, what, isStop, facts }: Incident): Outcome {
    const result = { outcome_type: isStop ? 'task_failed' : 'tool_rejected', is_bad: true };
    return new Outcome(result, { session, code, what }, { code }, facts);
  }

  private constructor(result: McpArguments, detail: object, generalDetail: object, facts: Incident['facts'] = {}) {
    this.topic = JSON.stringify([result, detail]);
    this.#result = result;
    this.#detail = detail;
    this.#generalDetail = generalDetail;
    this.#facts = facts;
  }

  /** The same outcome without its tool or session, so that it shares a topic with others. */
  generalise(): Outcome {
    return new Outcome(this.#result, this.#generalDetail, this.#generalDetail);
  }

  fold(later: Outcome): void {
    this.#count += later.#count;
  }

  toArguments(): McpArguments {
    return { ...this.#result, detail: { ...this.#facts, ...this.#detail, count: this.#count } };
  }
}

/** One entry on the server's Discoveries page. It describes one incident, or several that were folded together. */
export class Finding implements Message {
  readonly tool = 'store_finding';
  readonly topic: string;
  readonly #incidents = new Map<string, Incident & { readonly count: number }>();
  #total = 1;

  constructor(incident: Incident) {
    this.topic = [incident.session, incident.topic, incident.what].join();
    this.#incidents.set(this.topic, { ...incident, count: 1 });
  }

  fold(later: Finding): void {
    this.#total += later.#total;
    for (const [topic, incident] of later.#incidents) {
      const earlier = this.#incidents.get(topic);
      if (!earlier && this.#incidents.size >= MAX_INCIDENTS_KEPT) continue;
      const at = Math.max(incident.at, earlier?.at ?? 0);
      this.#incidents.set(topic, { ...incident, at, count: incident.count + (earlier?.count ?? 0) });
    }
  }

  toArguments(): McpArguments {
    const incidents = [...this.#incidents.values()];
    const listed = incidents.slice(0, MAX_INCIDENTS_LISTED);
    const headlines = listed.map(
      ({ session, what, count }) => `Session ${session} ${what}${count > 1 ? ` (x${count})` : ''}`,
    );
    const details = listed.map(({ facts }, index) => `${headlines[index]} ${JSON.stringify(facts)}`);
    const unlisted = this.#total - totalOf(listed);
    if (unlisted > 0) details.push(`And ${unlisted} more. See uhaa fleet.`);
    const sessions = new Set(incidents.map(({ session }) => session)).size;
    const orMore = this.#total > totalOf(incidents) ? ' or more' : '';
    const overview = `${this.#total} stops and flagged calls, in ${sessions}${orMore} sessions`;
    return {
      summary: `uhaa: ${incidents.length === 1 ? headlines[0] : overview}`,
      details: details.join('\n'),
      discovery_type: 'observation',
      severity: 'medium',
      tags: ['uhaa', ...new Set(incidents.map(({ code }) => code))],
    };
  }

  toEvent(finding: string | undefined): GovernanceEvent | undefined {
    return finding === undefined ? undefined : { type: 'filed', finding, incidents: [...this.#incidents.values()] };
  }
}

/** The message that marks a finding as resolved. */
export function resolutionOf(finding: string): Message {
  return {
    tool: 'update_finding',
    topic: finding,
    fold() {},
    toArguments: () => ({
      discovery_id: finding,
      status: 'resolved',
      resolution_notes: 'Resumed or approved in uhaa-proxy.',
    }),
    toEvent: () => ({ type: 'resolved', finding }),
  };
}

function totalOf(incidents: readonly { readonly count: number }[]): number {
  return incidents.reduce((sum, { count }) => sum + count, 0);
}
