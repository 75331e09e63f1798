// The proxy's admit and settle phases, for model requests that Hermes sent elsewhere and that we only hear of.

import { isPrivate } from '../../../base/addresses.ts';
import { printable } from '../../../base/text.ts';
import type { SessionContext } from '../../../governor/sessions/context.ts';
import type { GuardPlace } from '../../../guard/types.ts';
import type { Refusal } from '../../../policy/decision.ts';
import { attestModel } from '../../../policy/models.ts';
import type { Runtime } from '../../../server/runtime.ts';
import type { HermesEvent } from './event.ts';
import { callIn, requestOf, type Turn } from './turn.ts';

/** An event, with the session and the turn that it belongs to. */
export interface EventContext {
  readonly runtime: Runtime;
  readonly event: HermesEvent;
  readonly context: SessionContext;
  readonly turn: Turn;
}

export async function admitRequest({ runtime: { supervisor }, event, context, turn }: EventContext): Promise<void> {
  const refusal =
    (await supervisor.checkSession(context, turn.nextRequest(event))) ??
    (event.model === '' ? undefined : supervisor.checkModel(context, event.model));
  // A stop is looked up at each call, so that a resume takes effect at once.
  turn.round = { id: event.api_request_id, steps: context.steps, refusal: context.session.stop ? undefined : refusal };
}

export async function settleRequest({ runtime, event, context, turn }: EventContext): Promise<void> {
  const { supervisor, pricing, events } = runtime;
  const { model, response_model: served, calls } = event;
  const mismatch =
    context.client.policy.models.attest && served && attestModel(context.client.policy.models, model, served);
  if (mismatch && turn.round) turn.round.refusal ??= supervisor.decider.refuse(context, mismatch);

  const { input_tokens = 0, cache_read_tokens = 0, cache_write_tokens = 0, output_tokens = 0 } = event.usage ?? {};
  const usage = {
    input: input_tokens + cache_read_tokens + cache_write_tokens,
    cachedInput: cache_read_tokens,
    cacheWrite: cache_write_tokens,
    output: output_tokens,
    estimated: event.usage === null,
  };
  const url = URL.parse(event.base_url);
  const priceContext = { isFree: url !== null && isPrivate(url.hostname), url: url?.href };
  if (!priceContext.isFree) await pricing.loadCatalogue();
  const durationMs = Math.round(Math.min(event.api_duration, 86_400) * 1000);
  const row = {
    at: Date.now() - durationMs,
    dialect: 'hermes',
    upstream: null,
    model: printable(model),
    servedModel: printable(served) || null,
    messageCount: event.message_count,
    usage,
    usd: pricing.cost([served, model], priceContext, usage),
    firstByteMs: null,
    durationMs,
    status: null,
    outcome: 'completed',
    refusal: null,
  } as const;
  context.steps = turn.round?.steps ?? [];
  const reply = { id: undefined, text: '', calls };
  events.emit('request', supervisor.settle(context, row, requestOf(model, row.messageCount), reply, calls));
}

export async function admitTool(at: EventContext, place: GuardPlace): Promise<Refusal | undefined> {
  const { runtime, event, context, turn } = at;
  const isModels = event.tool_call_id !== '';
  // Its request went unheard, as when the proxy was just starting.
  const isUnadmitted = event.api_request_id === '' || event.api_request_id !== turn.round?.id;
  if (!turn.isProxied && isModels && isUnadmitted) await admitRequest(at);
  const refusal = runtime.supervisor.standingStop(context) ?? turn.round?.refusal;
  if (refusal || (turn.isProxied && isModels && turn.issued.includes(event.tool_call_id))) return refusal;
  const { cwd, home, hermes_home: hermesHome } = event;
  return runtime.supervisor.judgeCalls(context, [callIn(event)], { ...place, cwd, home, hermesHome });
}
