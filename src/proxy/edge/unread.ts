import { finished } from 'node:stream/promises';
import { refused } from '../../base/failure.ts';
import { routeName } from '../../dialects/unread.ts';
import type { Sender } from '../../governor/admission.ts';
import { agentOf } from '../../governor/sessions/names.ts';
import type { Refusal } from '../../policy/decision.ts';
import { NO_USAGE, type RequestFacts } from '../../policy/facts.ts';
import { fixedWording } from '../../policy/refusal.ts';
import type { Incoming } from '../exchange.ts';
import { namesOf } from '../identify.ts';
import { traceHeadersOf } from '../settle.ts';

const CLOSED = 'The proxy cannot read what this route generates, and on_error is closed. Use a route that it reads.';

/**
 * For generation whose reply cannot be read. It is admitted like any request, counts as ungoverned, and is settled
 * when its client has gone. Throws the refusal.
 */
export async function admitUnread(incoming: Incoming, request: RequestFacts): Promise<void> {
  const { listener, raw, target, client, reply } = incoming;
  const { governor } = listener.services;
  const [upstream] = listener.upstreams;
  const at = Date.now();
  const route = routeName(raw.method ?? '', target.route);
  const ended = finished(reply.raw).then(
    () => 'completed' as const,
    () => 'abandoned' as const,
  );
  const context = await governor.open({
    client,
    agent: agentOf(raw.headers['user-agent']),
    names: namesOf(incoming),
    request,
    model: request.generates ? request.model : undefined,
  });
  reply.headers['x-uhaa-session'] = context.session.id;

  const sender: Sender = {
    route: () => undefined,
    chooseUpstream: () => upstream.priceContext,
    likelyUpstream: () => upstream.priceContext,
    isAbandoned: () => reply.isOver,
  };
  // Of the body only the models' names are judged, and they matter only where there is a list.
  const flaw = client.policy.models.allow ? request.flaw?.reason : undefined;
  const objection = await governor.admit(context, { request, flaw, sender });
  const unjudged = objection ? undefined : governor.skipCheck(context, { cause: `${route} cannot be read` });
  let refusal: Refusal | undefined = objection ?? unjudged;
  const isSent = !refusal && !reply.isOver;
  if (isSent) {
    context.onKill = (kill) => {
      refusal = kill;
      reply.raw.destroy();
    };
  }

  void ended.then((outcome) => {
    const status = reply.raw.headersSent ? reply.raw.statusCode : null;
    const isCharged = isSent && request.generates && (status ?? 0) < 400;
    const usage = { ...NO_USAGE, input: request.inputEstimate, estimated: true };
    governor.settle(context, {
      at,
      dialect: 'unread',
      route,
      traceHeaders: traceHeadersOf(raw),
      upstream: isSent ? upstream.settings.name : null,
      firstByteMs: null,
      status,
      outcome: refusal ? 'refused' : (status ?? 0) < 400 ? outcome : 'failed',
      request,
      priceContext: isCharged ? upstream.priceContext : undefined,
      reply: isCharged ? { id: undefined, text: '', calls: [], usage } : undefined,
      refusal,
    });
  });
  if (refusal) throw refused(refusal.code, unjudged ? CLOSED : fixedWording(refusal.code, refusal.fixedWording));
}
