import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Dialect, DialectRequest } from '../dialects/types.ts';
import type { SessionContext } from '../governor/sessions/context.ts';
import { agentOf, sessionNames } from '../governor/sessions/names.ts';
import type { Exchange, Incoming } from './exchange.ts';

const HUGE_BYTES = 8 * 1024 * 1024;

/** Reads the request and finds its session. Should either step throw, the request goes on in a session of its own. */
export async function identify(incoming: Incoming, dialect: Dialect): Promise<Exchange> {
  const { listener, raw, target, client, reply } = incoming;
  const { supervisor, settings } = listener.runtime;
  const body = await listener.bodies.read(raw, reply.raw);
  const at = Date.now();
  const caller = { client, agent: agentOf(raw.headers['user-agent']), enforcing: settings.mode === 'enforce' };

  let request: DialectRequest | undefined;
  let context: SessionContext;
  let fault: unknown;
  try {
    request = dialect.readRequest(body.decoded ?? body.raw);
    // Scanning a huge body and parsing its newest turns each take long enough for other traffic to go in between.
    if ((body.decoded?.length ?? 0) > HUGE_BYTES) await nextTurn();
    const names = listener.sessionName ? [listener.sessionName] : sessionNames(raw.headers, request.sessionHint);
    context = await supervisor.open({ ...caller, names }, request);
  } catch (error) {
    fault = error;
    request ??= dialect.readRequest(Buffer.alloc(0));
    context = supervisor.openAlone(caller);
  }
  const { id, name, parent } = context.session.identity;
  const subject = name === null ? undefined : { id, parent };
  reply.headers['x-uhaa-session'] = id;
  return {
    listener,
    raw,
    target,
    client,
    reply,
    at,
    dialect,
    request,
    body,
    context,
    subject,
    fault,
    upstream: undefined,
  };
}
