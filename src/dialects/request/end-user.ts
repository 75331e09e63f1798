import { asObject, asString } from '../../base/json.ts';
import type { User } from '../../policy/facts.ts';
import type { Body } from './body.ts';

/** Claude Code puts its session into `metadata.user_id`, which would make each session a person. */
const NAMES_A_SESSION = /^\{|_session_[\da-f-]{36}$/;

/** From OpenAI's `safety_identifier` or `user`, or Anthropic's `metadata.user_id`. */
export function endUserIn(body: Body): User | undefined {
  const anthropic = asString(asObject(body.value('metadata')).user_id);
  const given =
    body.value('safety_identifier') || body.value('user') || (NAMES_A_SESSION.test(anthropic) ? '' : anthropic);
  // Open WebUI sends an object to its pipelines.
  const { id = given, name = id } = asObject(given);
  const isGiven = typeof id === 'number' || asString(id) !== '';
  return isGiven ? { id: String(id), name: asString(name) || String(id) } : undefined;
}
