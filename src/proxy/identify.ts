import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Dialect, DialectRequest } from '../dialects/types.ts';
import { agentOf, sessionNames } from '../sessions/names.ts';
import type { Visit } from '../sessions/visit.ts';
import type { Exchange, Incoming } from './exchange.ts';

const HUGE_BYTES = 8 * 1024 * 1024;

/** Reads the request and finds its session. Should either step throw, the request goes on in a session of its own. */
export async function identify(incoming: Incoming, dialect: Dialect): Promise<Exchange> {
  const { gateway, raw, target, client, reply } = incoming;
  const { supervisor, settings } = gateway.runtime;
  const body = await gateway.bodies.read(raw, reply.raw);
  const at = Date.now();
  const caller = { client, agent: agentOf(raw.headers['user-agent']), enforcing: settings.mode === 'enforce' };

  let request: DialectRequest | undefined;
  let visit: Visit;
  let fault: unknown;
  try {
    request = dialect.readRequest(body.decoded ?? body.raw);
    // Scanning a huge body and parsing its newest turns each take long enough for other traffic to go in between.
    if ((body.decoded?.length ?? 0) > HUGE_BYTES) await nextTurn();
    const names = gateway.sessionName ? [gateway.sessionName] : sessionNames(raw.headers, request.sessionHint);
    visit = await supervisor.open({ ...caller, names }, request);
  } catch (error) {
    fault = error;
    request ??= dialect.readRequest(Buffer.alloc(0));
    visit = supervisor.openAlone(caller);
  }
  const { id, name, parent } = visit.session.identity;
  const subject = name === null ? undefined : { id, parent };
  reply.headers['x-uhaa-session'] = id;
  return {
    gateway,
    raw,
    target,
    client,
    reply,
    at,
    dialect,
    request,
    body,
    visit,
    subject,
    fault,
    upstream: undefined,
  };
}
