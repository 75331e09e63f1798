import type { Dialect } from '../dialects/types.ts';
import { agentOf, sessionNames } from '../sessions/names.ts';
import type { Exchange, Incoming } from './exchange.ts';

/** Reads the request and finds its session. */
export async function identify(incoming: Incoming, dialect: Dialect): Promise<Exchange> {
  const { gateway, raw, target, client, reply } = incoming;
  const { supervisor, settings } = gateway.runtime;
  const body = await gateway.bodies.read(raw, reply.raw);
  const at = Date.now();
  const request = dialect.readRequest(body.decoded ?? body.raw);

  const names = gateway.sessionName ? [gateway.sessionName] : sessionNames(raw.headers, request.sessionHint);
  const agent = agentOf(raw.headers['user-agent']);
  const visit = await supervisor.open({ client, agent, names, enforcing: settings.mode === 'enforce' }, request);
  const { id, name, parent } = visit.session.identity;
  const subject = name === null ? undefined : { id, parent };
  reply.headers['x-uhaa-session'] = id;
  return { gateway, raw, target, client, reply, at, dialect, request, body, visit, subject, upstream: undefined };
}
