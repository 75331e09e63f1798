import type { RequestFacts } from '../dialects/types.ts';
import type { Finding } from '../policy/decision.ts';
import { checkModel } from '../policy/models.ts';
import type { Policy } from '../policy/policy.ts';
import { fixedWording } from '../policy/refusal.ts';
import { agentOf } from '../sessions/names.ts';
import type { Incoming } from './exchange.ts';
import { refused } from './failure.ts';

/** Outside a run, a client's embeddings share this session, which exists only to hold decisions about them. */
const SESSION = 'embeddings';

/** Embeddings may spend an upstream's key, so the model list and a spent daily budget apply. Throws the refusal. */
export async function admitEmbedding({ gateway, raw, client }: Incoming, request: RequestFacts): Promise<void> {
  const { supervisor, settings } = gateway.runtime;
  const finding = checkNamedModel(client.policy.models, request) ?? (await supervisor.spentDay(client));
  if (!finding) return;

  const caller = { client, agent: agentOf(raw.headers['user-agent']), enforcing: settings.mode === 'enforce' };
  const visit = await supervisor.open({ ...caller, names: [gateway.sessionName ?? SESSION] }, request);
  const refusal = supervisor.decider.refuse(visit, finding);
  supervisor.leave(visit);
  if (refusal) throw refused(refusal.code, fixedWording(refusal.code).replace('[uhaa] ', ''));
}

function checkNamedModel(rules: Policy['models'], { flaw, model }: RequestFacts): Finding | undefined {
  if (!flaw || rules.allow === null) return checkModel(rules, model);
  return { code: 'ambiguous_request', reason: `the request's model cannot be told: ${flaw.reason}`, evidence: {} };
}
