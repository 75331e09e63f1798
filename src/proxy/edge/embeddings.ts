import { refused } from '../../base/failure.ts';
import { agentOf } from '../../governor/sessions/names.ts';
import type { RequestFacts } from '../../policy/facts.ts';
import { fixedWording } from '../../policy/refusal.ts';
import type { Incoming } from '../exchange.ts';

/** Outside a run, a client's embeddings share this session, which exists only to hold decisions about them. */
const SESSION = 'embeddings';

/** Throws the refusal. */
export async function admitEmbedding({ listener, raw, client }: Incoming, request: RequestFacts): Promise<void> {
  const agent = agentOf(raw.headers['user-agent']);
  const arrival = { client, agent, names: [listener.sessionName ?? SESSION], model: request.model };
  // Only the model's name is read, and that matters only where there is a list.
  const flaw = client.policy.models.allow ? request.flaw?.reason : undefined;
  const refusal = await listener.services.governor.admitEmbedding(arrival, { request, flaw });
  if (refusal) throw refused(refusal.code, fixedWording(refusal.code));
}
