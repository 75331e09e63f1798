import { asFailure, Failure } from '../base/failure.ts';
import type { Dialect } from '../dialects/types.ts';
import { admit } from './admit.ts';
import type { Ending, Incoming } from './exchange.ts';
import { Forwarding } from './forward.ts';
import { identify } from './identify.ts';
import { ignoresMessages, refuse } from './reply/refuse.ts';
import { settle } from './settle.ts';
import { watch } from './watch.ts';

/** The life of a request that generates text. However it ends, it is settled, once. */
export async function govern(incoming: Incoming, dialect: Dialect): Promise<void> {
  const exchange = await identify(incoming, dialect);
  let ending: Ending = { outcome: 'abandoned' };
  try {
    // The body was too large or too slow, or there was no memory for it.
    if (exchange.fault instanceof Failure) throw exchange.fault;
    const refusal = await admit(exchange);
    if (refusal) ending = refuse(exchange, refusal, ignoresMessages(exchange.request, refusal));
    else if (!exchange.reply.isOver) ending = await watch(exchange, new Forwarding(exchange));
  } catch (error) {
    if (!exchange.reply.isOver) ending = { outcome: 'failed' };
    exchange.reply.fail(asFailure(error, incoming.listener.services.log));
  }
  settle(exchange, ending);
}
