import { ownTurn } from '../base/pace.ts';
import { CHARS_PER_TOKEN } from '../dialects/reply/tally.ts';
import { DialectRequest } from '../dialects/request/request.ts';
import type { Dialect } from '../dialects/types.ts';
import type { SessionContext } from '../governor/sessions/context.ts';
import { agentOf, sessionNames } from '../governor/sessions/names.ts';
import { LARGE_BYTES, type ReceivedBody } from './body/body.ts';
import type { Exchange, Incoming } from './exchange.ts';

const NOTHING = Buffer.alloc(0);

/** Reads the request and finds its session. Whatever goes wrong is kept as `fault`, so that there is an exchange to settle. */
export async function identify(incoming: Incoming, dialect: Dialect): Promise<Exchange> {
  const { listener, raw, target, client, reply } = incoming;
  const { governor } = listener.services;
  const agent = agentOf(raw.headers['user-agent']);

  let body: ReceivedBody = { raw: NOTHING, decoded: NOTHING };
  let at: number | undefined;
  let request: DialectRequest | undefined;
  let context: SessionContext;
  let fault: unknown;
  try {
    body = await listener.bodies.read(raw, reply.raw);
    at = Date.now();
    request = new DialectRequest(dialect, target, body.decoded ?? body.raw, {
      textCalls: client.policy.textCalls,
      agent,
    });
    // Scanning a large body and parsing its newest turns each take long enough for other traffic to go in between.
    if (request.inputEstimate * CHARS_PER_TOKEN > LARGE_BYTES) await ownTurn();
    context = await governor.open({
      client,
      agent,
      names: namesOf(incoming, request.sessionHint),
      request,
      model: request.model,
    });
  } catch (error) {
    fault = error;
    // If the request was read, then it was the search for its session that threw, and it gets a new one.
    context = await governor.open({ client, agent, names: request ? [] : namesOf(incoming), model: request?.model });
    request ??= new DialectRequest(dialect, target, NOTHING);
  }
  at ??= Date.now();
  reply.headers['x-uhaa-session'] = context.session.id;
  return { listener, raw, target, client, reply, at, dialect, request, body, context, fault, upstream: undefined };
}

/** Its session's name, then its ancestors'. */
export function namesOf({ listener, raw }: Incoming, hint?: string): string[] {
  return listener.sessionName ? [listener.sessionName] : sessionNames(raw.headers, hint);
}
