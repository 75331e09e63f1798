import { printable } from '../base/text.ts';
import type { UnitaresSettings } from '../config/settings.ts';
import { adapterFor, openWithinDeadline } from './adapter/adapter.ts';
import type { Adapter } from './adapter/types.ts';
import { type Clock, systemClock } from './clock.ts';
import { Identities } from './identities.ts';
import type { Identity } from './identity.ts';
import type { Label } from './transport/identity-client.ts';
import { type Log, ServerHealth } from './transport/server-health.ts';
import type { Completion, Governance, GovernanceEvent, GovernanceHealth, Subject } from './types.ts';

export interface ProxyGovernance extends Governance {
  /** For hosts. A session opened here and a `Subject` with the same id are one identity. */
  readonly adapter: Adapter;
  /** Onboards now, waiting at most the deadline for the server. It never rejects. */
  connect(): Promise<void>;
}

const PROXY: Label = { name: 'uhaa-proxy', modelType: 'openai-proxy' };
/** Loading the SDK holds the main thread, so unless asked sooner it waits until the proxy is serving. */
const CONNECT_AFTER_MS = 1_000;

export function createGovernance(
  settings: UnitaresSettings,
  log: Log,
  onEvent: (event: GovernanceEvent) => void,
  clock: Clock = systemClock,
): ProxyGovernance {
  const server = new ServerHealth(settings, log, onEvent, clock);
  const identities = new Identities(server, PROXY);
  server.onFailure = () => void identities.process.wake();
  const cancelStart = clock.after(CONNECT_AFTER_MS, () => void identities.process.open());

  function identityOf(subject: Subject | undefined): Identity {
    const known = subject && identities.find(subject.id);
    if (known || !subject || settings.identity === 'process') return known ?? identities.process;
    const { id, parent } = subject;
    return identities.add(id, PROXY, parent === null ? undefined : { reason: 'subagent', session: parent });
  }

  return {
    adapter: adapterFor(identities, server, PROXY.name, settings.onError),
    connect() {
      cancelStart();
      return openWithinDeadline(identities.process, server);
    },
    ask: (completion, subject) => identityOf(subject).ask(essentials(completion)),
    report: (completion, subject) => identityOf(subject).report(essentials(completion)),
    standingBlock(subject) {
      const own = subject && identities.find(subject.id);
      if (own) return own.verdictState.block;
      return subject && settings.identity === 'session' ? undefined : identities.process.verdictState.block;
    },
    health: () => healthOf(identities, server),
    close(deadlineMs) {
      cancelStart();
      return identities.close(deadlineMs);
    },
  };
}

/** A report may wait a long time, and must not keep a request's other facts, or a huge name, alive. */
function essentials({ model, messageCount }: Completion): Completion {
  return { model: printable(model), messageCount };
}

function healthOf({ process: { verdictState, uuid }, pending }: Identities, server: ServerHealth): GovernanceHealth {
  const trouble = server.trouble ?? verdictState.trouble;
  const facts = { identity: uuid, verdict: verdictState.verdict?.action ?? null, pending };
  if (verdictState.block) return { state: 'blocked', detail: verdictState.block.reason ?? null, ...facts };
  if (trouble) return { state: 'unavailable', detail: trouble.reason, ...facts };
  const guidance = verdictState.verdict?.action === 'guide' ? verdictState.verdict.reason : undefined;
  return { state: uuid ? 'ok' : 'connecting', detail: guidance ?? null, ...facts };
}
