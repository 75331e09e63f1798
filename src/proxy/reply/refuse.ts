import type { Refusal } from '../../policy/decision.ts';
import { fixedWording, prefixOf } from '../../policy/refusal.ts';
import type { Ending, Exchange } from '../exchange.ts';

/** Answers in place of a reply that has not begun. */
export function refuse({ listener, dialect, request, body, reply }: Exchange, refusal: Refusal): Ending {
  // There is no telling what kind of reply a malformed request expects.
  const isMalformed = refusal.code === 'ambiguous_request' && (!body.decoded || request.flaw?.kind === 'malformed');
  reply.headers['x-uhaa-refusal'] = refusal.code;
  if (isMalformed || listener.services.settings.refusal === 'error') {
    reply.headers['x-should-retry'] = 'false';
    reply.send(
      dialect.error(
        400,
        refusal.code,
        isMalformed ? refusal.text : prefixOf(refusal.code) + fixedWording(refusal.code),
      ),
    );
  } else {
    reply.send(request.refusal(refusal));
  }
  return { outcome: 'refused', refusal };
}
