import { printable } from '../base/text.ts';
import type { UnitaresSettings } from '../config/settings.ts';
import { adapterFor, openWithinDeadline } from './adapter/adapter.ts';
import type { Adapter } from './adapter/types.ts';
import { type Clock, systemClock } from './clock.ts';
import { Identities } from './identities.ts';
import type { Identity } from './identity.ts';
import { Finding, Outcome, resolutionOf } from './pacing/records.ts';
import type { Label } from './transport/identity-client.ts';
import { type Log, ServerHealth } from './transport/server-health.ts';
import type {
  Block,
  Completion,
  GovernanceEvent,
  GovernanceHealth,
  Incident,
  NoVerdict,
  Subject,
  Verdict,
} from './types.ts';

/** UNITARES as the proxy sees it. No method throws or rejects. */
export interface ProxyGovernance {
  /** Enforcing: reports the completion and answers within the deadline. It never queues. */
  ask(completion: Completion, subject?: Subject): Promise<Verdict | NoVerdict>;
  /** Observing: reports the completion in the background. */
  report(completion: Completion, subject?: Subject): void;
  /** The block that would refuse a request, if there is one. This does not call the server. */
  standingBlock(subject?: Subject): Verdict | undefined;
  health(): GovernanceHealth;
  /** Sends what is pending, for at most the time given. */
  close(deadlineMs: number): Promise<void>;
  /** The adapter for hosts such as Hermes. Its sessions share an identity with the `Subject` of the same id. */
  readonly adapter: Adapter;
  /** Onboards now, waiting at most the deadline for the server. It never rejects. */
  connect(): Promise<void>;
  blocks(): Block[];
  /** Files a finding in the background. A `filed` event follows, and a `resolved` event after `resolve`. */
  file(incident: Incident): void;
  resolve(finding: string, session: string): void;
}

const PROXY: Label = { name: 'uhaa-proxy', modelType: 'openai-proxy' };
/** Loading the SDK blocks the main thread, so the first connection waits until the proxy is serving, unless needed. */
const CONNECT_AFTER_MS = 1_000;
const BLOCKS_SHOWN = 50;

export function createGovernance(
  settings: UnitaresSettings,
  log: Log,
  onEvent: (event: GovernanceEvent) => void,
  clock: Clock = systemClock,
  mode?: () => string,
): ProxyGovernance {
  const server = new ServerHealth(settings, log, onEvent, clock);
  const identities = new Identities(server, PROXY, settings.findings);
  server.mode = mode;
  server.onFailure = () => void identities.process.wake();
  const cancelStart = clock.after(CONNECT_AFTER_MS, () => void identities.process.open());

  function identityOf(subject: Subject | undefined): Identity {
    const known = subject && identities.find(subject.id);
    if (known || !subject || settings.identity === 'process') return known ?? identities.process;
    const { id, parent } = subject;
    return identities.add(id, PROXY, parent === null ? undefined : { reason: 'subagent', session: parent });
  }

  const identityFor = (session: string): Identity => identities.find(session) ?? identities.process;

  function inheritedBlock(subject: Subject | undefined): Verdict | undefined {
    return subject?.ancestors?.map((id) => identities.find(id)?.verdictState.block).find(Boolean);
  }

  return {
    adapter: adapterFor(identities, server, PROXY.name, settings.onError),
    connect() {
      cancelStart();
      return openWithinDeadline(identities.process, server);
    },
    ask(completion, subject) {
      const block = inheritedBlock(subject);
      if (block) for (const id of subject?.ancestors ?? []) identities.find(id)?.touch();
      return block ? Promise.resolve(block) : identityOf(subject).ask(essentials(completion));
    },
    blocks: () => identities.blocks(),
    file(incident) {
      identityFor(incident.session).send(new Finding(incident));
      identityFor(incident.session).send(Outcome.ofIncident(incident));
    },
    resolve: (finding, session) => identityFor(session).send(resolutionOf(finding)),
    report: (completion, subject) => identityOf(subject).report(essentials(completion)),
    standingBlock(subject) {
      const own = subject && identities.find(subject.id);
      const isOwn = own || (subject && settings.identity === 'session');
      return inheritedBlock(subject) ?? (isOwn ? own : identities.process)?.verdictState.block;
    },
    health: () => healthOf(identities, server),
    close(deadlineMs) {
      cancelStart();
      return identities.close(deadlineMs);
    },
  };
}

/** Copies only what is reported, so that a queued report does not keep the request or a huge name in memory. */
function essentials({ model, messageCount }: Completion): Completion {
  return { model: printable(model), messageCount };
}

function healthOf(identities: Identities, server: ServerHealth): GovernanceHealth {
  const { verdictState, uuid } = identities.process;
  const blocks = identities.blocks().slice(0, BLOCKS_SHOWN);
  const trouble = server.trouble ?? verdictState.trouble;
  const facts = { identity: uuid, verdict: verdictState.verdict?.action ?? null, pending: identities.pending };
  if (blocks[0]) return { state: 'blocked', detail: blocks[0].reason, ...facts, blocks };
  if (trouble) return { state: 'unavailable', detail: trouble.reason, ...facts };
  const guidance = verdictState.verdict?.action === 'guide' ? verdictState.verdict.reason : undefined;
  return { state: uuid ? 'ok' : 'connecting', detail: guidance ?? null, ...facts };
}
