import { asFailure } from '../base/failure.ts';
import { ownTurn } from '../base/pace.ts';
import { CHARS_PER_TOKEN } from '../dialects/reply/tally.ts';
import type { Arrival } from '../governor/governor.ts';
import type { SessionContext } from '../governor/sessions/context.ts';
import { agentOf, sessionNames } from '../governor/sessions/names.ts';
import { LARGE_BYTES, NO_BODY, type ReceivedBody } from './body/body.ts';
import { hasUserHeaders, userOf } from './edge/user.ts';
import type { Exchange, Incoming, RequestKind, SentRequest } from './exchange.ts';

/** Reads the request and finds its session. An error is kept as `fault` and not thrown, so that the request is still settled. */
export async function identify<Request extends SentRequest>(
  incoming: Incoming,
  kind: RequestKind<Request>,
): Promise<Exchange<Request>> {
  const { listener, raw, target, client, reply } = incoming;
  const { governor, log } = listener.services;

  let body: ReceivedBody | undefined;
  let at: number | undefined;
  let request: Request | undefined;
  let context: SessionContext;
  let fault: unknown;
  try {
    body = incoming.body ?? (await listener.bodies.read(raw, reply.raw));
    at = Date.now();
    request = kind.read(incoming, body);
    if (body.raw.length > LARGE_BYTES || body.isEncoded) {
      // The rules make further copies of its text, though not of its media, so the text counts twice.
      listener.bodies.memory.reserveFor(reply.raw)(request.inputEstimate * CHARS_PER_TOKEN);
      // Scanning the body and parsing its newest turns are both slow, so let other traffic run between them.
      await ownTurn();
    }
    context = await governor.open(arrivalOf(incoming, kind, request));
  } catch (error) {
    // Without its body, a request cannot go on.
    fault = body ? error : asFailure(error, log);
    const arrival = arrivalOf(incoming, kind, undefined);
    // If the request was read, the error came from finding its session, so give it a new session.
    context = await governor.open(request ? { ...arrival, names: [], model: request.model } : arrival);
    request ??= kind.read(incoming, NO_BODY);
  }
  at ??= Date.now();
  body ??= NO_BODY;
  reply.headers['x-uhaa-session'] = context.session.id;
  if (reply.isOver) context.abort();
  else reply.raw.once('close', () => reply.raw.writableFinished || context.abort());
  return { listener, raw, target, client, reply, at, kind, request, body, context, fault, upstream: undefined };
}

function arrivalOf(
  { listener, raw, client }: Incoming,
  { sharedSession }: { readonly sharedSession?: string },
  request: SentRequest | undefined,
): Arrival {
  const names = listener.sessionName ? [listener.sessionName] : sessionNames(raw.headers, request?.sessionHint);
  const user = userOf(raw.headers, request?.endUser);
  // Open WebUI's `User-Agent` is only that of its Python library.
  const agent = hasUserHeaders(raw.headers) ? 'Open WebUI' : agentOf(raw.headers['user-agent']);
  const arrival = { client, user, agent, names, request, model: request?.model };
  if (sharedSession === undefined || names.length > 0) return arrival;
  // The shared session never ends, so a budget for one session would stop all its requests for good.
  return { ...arrival, names: [sharedSession], client: { ...client, policy: { ...client.policy, budget: {} } } };
}
