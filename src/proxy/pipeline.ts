import { asFailure, Failure } from '../base/failure.ts';
import { admit } from './admit.ts';
import type { Ending, Incoming, RequestKind, SentRequest } from './exchange.ts';
import { identify } from './identify.ts';
import { settle } from './settle.ts';

/** Takes a request for a model through the five phases. It is settled exactly once, however it ends. */
export async function govern<Request extends SentRequest>(
  incoming: Incoming,
  kind: RequestKind<Request>,
): Promise<void> {
  const exchange = await identify(incoming, kind);
  let ending: Ending = { outcome: 'abandoned' };
  try {
    // The body was too large or too slow, or there was no memory for it.
    if (exchange.fault instanceof Failure) throw exchange.fault;
    const refusal = await admit(exchange, kind);
    if (refusal) ending = kind.refuse(exchange, refusal);
    else if (!exchange.reply.isOver) ending = await kind.forwardAndWatch(exchange);
  } catch (error) {
    if (!exchange.reply.isOver) ending = { outcome: 'failed' };
    exchange.reply.fail(asFailure(error, incoming.listener.services.log));
  }
  settle(exchange, ending);
}
