// The proxy's admit and settle phases, for model requests that Hermes sent elsewhere and that we only hear of.
import type { GuardPlace } from '../../../guard/types.ts';
import type { Refusal } from '../../../policy/decision.ts';
import { checkRoute } from '../../../policy/models.ts';
import { isPrivate } from '../../../proxy/addresses.ts';
import type { Runtime } from '../../../proxy/runtime.ts';
import type { Visit } from '../../../sessions/visit.ts';
import { printable } from '../../../text.ts';
import type { HermesEvent } from './event.ts';
import { callIn, requestOf, type Turn } from './turn.ts';

/** An event, with the session and the turn that it belongs to. */
export interface Moment {
  readonly runtime: Runtime;
  readonly event: HermesEvent;
  readonly visit: Visit;
  readonly turn: Turn;
}

export async function admitRequest({ runtime: { supervisor }, event, visit, turn }: Moment): Promise<void> {
  const refusal =
    (await supervisor.checkSession(visit, turn.nextRequest(event))) ??
    (event.model === '' ? undefined : supervisor.checkModel(visit, event.model));
  // A stop is looked up at each call, so that a resume takes effect at once.
  turn.round = { id: event.api_request_id, steps: visit.steps, refusal: visit.session.stop ? undefined : refusal };
}

export async function settleRequest({ runtime, event, visit, turn }: Moment): Promise<void> {
  const { supervisor, pricing, events } = runtime;
  const { model, response_model: served, calls } = event;
  const mismatch = visit.client.policy.models.attest && served && checkRoute(visit.client.policy.models, model, served);
  if (mismatch && turn.round) turn.round.refusal ??= supervisor.decider.refuse(visit, mismatch);

  const { input_tokens = 0, cache_read_tokens = 0, cache_write_tokens = 0, output_tokens = 0 } = event.usage ?? {};
  const usage = {
    input: input_tokens + cache_read_tokens + cache_write_tokens,
    cachedInput: cache_read_tokens,
    cacheWrite: cache_write_tokens,
    output: output_tokens,
    estimated: event.usage === null,
  };
  const url = URL.parse(event.base_url);
  const venue = { isFree: url !== null && isPrivate(url.hostname), url: url?.href };
  if (!venue.isFree) await pricing.loadCatalogue();
  const durationMs = Math.round(Math.min(event.api_duration, 86_400) * 1000);
  const row = {
    at: Date.now() - durationMs,
    dialect: 'hermes',
    upstream: null,
    model: printable(model),
    servedModel: printable(served) || null,
    messageCount: event.message_count,
    usage,
    usd: pricing.cost([served, model], venue, usage),
    firstByteMs: null,
    durationMs,
    status: null,
    outcome: 'completed',
    refusal: null,
  } as const;
  visit.steps = turn.round?.steps ?? [];
  const reply = { id: undefined, text: '', calls };
  events.emit('request', supervisor.settle(visit, row, requestOf(model, row.messageCount), reply, calls));
}

export async function admitTool(moment: Moment, place: GuardPlace): Promise<Refusal | undefined> {
  const { runtime, event, visit, turn } = moment;
  const isModels = event.tool_call_id !== '';
  // Its request went unheard, as when the proxy was just starting.
  const isUnadmitted = event.api_request_id === '' || event.api_request_id !== turn.round?.id;
  if (!turn.isProxied && isModels && isUnadmitted) await admitRequest(moment);
  const refusal = runtime.supervisor.standingStop(visit) ?? turn.round?.refusal;
  if (refusal || (turn.isProxied && isModels && turn.issued.includes(event.tool_call_id))) return refusal;
  const { cwd, home, hermes_home: hermesHome } = event;
  return runtime.supervisor.judgeCalls(visit, [callIn(event)], { ...place, cwd, home, hermesHome });
}
