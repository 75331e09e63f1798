// Asks the governor about Hermes's tool calls, and about model requests that do not pass through this proxy.

import { isPrivate } from '../../base/addresses.ts';
import { chat } from '../../dialects/chat/index.ts';
import { messages } from '../../dialects/messages/index.ts';
import { DialectRequest } from '../../dialects/request/request.ts';
import { responses } from '../../dialects/responses/index.ts';
import type { Services } from '../../governor/services.ts';
import type { SessionContext } from '../../governor/sessions/context.ts';
import type { GuardPlace } from '../../guard/types.ts';
import type { Refusal } from '../../policy/decision.ts';
import { bareRequest } from '../../policy/facts.ts';
import type { HermesEvent } from './event.ts';
import { callIn, type HermesTurn, type Round } from './turn.ts';

/** An event, with the session and the turn that it belongs to. */
export interface EventContext {
  readonly services: Services;
  readonly event: HermesEvent;
  readonly context: SessionContext;
  readonly turn: HermesTurn;
}

export async function admitRequest({ services, event, context, turn }: EventContext): Promise<Round> {
  const refusal = await services.governor.admit(context, { request: turn.nextRequest(event) });
  // A stop is not cached in the round. It is looked up at each tool call, so that a resume takes effect at once.
  turn.round = {
    id: event.api_request_id,
    steps: context.steps,
    refusal: context.session.stop ? undefined : refusal,
    objection: refusal,
  };
  return turn.round;
}

/**
 * The round that an event belongs to. If its request was missed, as while the proxy was starting, it is admitted here.
 */
async function roundOf(scope: EventContext): Promise<Round> {
  const { round } = scope.turn;
  return round?.id === scope.event.api_request_id ? round : admitRequest(scope);
}

const DIALECTS = new Map([
  ['chat_completions', chat],
  ['anthropic_messages', messages],
  ['codex_responses', responses],
]);

/**
 * Builds the reply that ends the turn when a request is refused. In an API not listed above, tools are blocked instead.
 */
export async function replyInstead(scope: EventContext): Promise<unknown> {
  const round = await roundOf(scope);
  const dialect = DIALECTS.get(scope.event.api_mode);
  if (!round.objection || !dialect) return undefined;
  round.isAnswered = true;
  const request = new DialectRequest(
    dialect,
    { path: '', query: '' },
    Buffer.from(JSON.stringify({ model: scope.event.model })),
  );
  // The refusal is sent as ordinary text, since Hermes retries a content-filtered reply with its fallback provider.
  const { text } = round.objection;
  return JSON.parse(request.refusal({ ...round.objection, standIn: { text, said: text } }).body);
}

export async function settleRequest(scope: EventContext): Promise<void> {
  const { services, event, context } = scope;
  const { governor } = services;
  const round = await roundOf(scope);
  // The reply's calls are left out here. Each is judged when Hermes is about to run it.
  const mismatch = await governor.judgeReply(context, { servedModel: event.response_model, calls: [] });
  if (!context.session.stop) round.refusal ??= mismatch;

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
  context.steps = round.steps;
  governor.settle(context, {
    at: Date.now() - Math.round(Math.min(event.api_duration, 86_400) * 1000),
    dialect: 'hermes',
    upstream: null,
    firstByteMs: null,
    status: null,
    outcome: round.isAnswered ? 'refused' : 'completed',
    refusal: round.isAnswered && round.objection,
    request: bareRequest(event.model, event.message_count),
    priceContext,
    reply: round.isAnswered ? undefined : { id: undefined, text: '', calls: event.calls, usage },
  });
}

export async function admitTool(
  scope: EventContext,
  place: GuardPlace,
  deadline: number,
): Promise<Refusal | undefined> {
  const { services, event, context, turn } = scope;
  const isFromModel = event.tool_call_id !== '';
  // Without a request id there is no way to tell whether the request was admitted, so it is admitted again.
  if (!turn.isProxied && isFromModel) await (event.api_request_id === '' ? admitRequest(scope) : roundOf(scope));
  const wasJudgedOnWire = turn.isProxied && isFromModel && turn.issued.includes(event.tool_call_id);
  const { cwd, home, hermes_home: hermesHome } = event;
  return services.governor.judgeHostCall(context, {
    tool: event.tool_name,
    calls: wasJudgedOnWire ? [] : [callIn(event)],
    place: { ...place, cwd, home, hermesHome },
    refused: turn.round?.refusal,
    deadline,
  });
}
