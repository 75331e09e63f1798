import { refused } from '../../base/failure.ts';
import type { RequestFacts } from '../../dialects/types.ts';
import { agentOf } from '../../governor/sessions/names.ts';
import type { Finding } from '../../policy/decision.ts';
import { checkModel } from '../../policy/models.ts';
import type { Policy } from '../../policy/policy.ts';
import { fixedWording } from '../../policy/refusal.ts';
import type { Incoming } from '../exchange.ts';

/** Outside a run, a client's embeddings share this session, which exists only to hold decisions about them. */
const SESSION = 'embeddings';

/** Embeddings may spend an upstream's key, so the model list and a spent daily budget apply. Throws the refusal. */
export async function admitEmbedding({ listener, raw, client }: Incoming, request: RequestFacts): Promise<void> {
  const { supervisor, settings } = listener.runtime;
  const finding = checkNamedModel(client.policy.models, request) ?? (await supervisor.spentDay(client));
  if (!finding) return;

  const caller = { client, agent: agentOf(raw.headers['user-agent']), enforcing: settings.mode === 'enforce' };
  const context = await supervisor.open({ ...caller, names: [listener.sessionName ?? SESSION] }, request);
  const refusal = supervisor.decider.refuse(context, finding);
  supervisor.leave(context);
  if (refusal) throw refused(refusal.code, fixedWording(refusal.code).replace('[uhaa] ', ''));
}

function checkNamedModel(rules: Policy['models'], { flaw, model }: RequestFacts): Finding | undefined {
  if (!flaw || rules.allow === null) return checkModel(rules, model);
  return { code: 'ambiguous_request', reason: `the request's model cannot be told: ${flaw.reason}`, evidence: {} };
}
