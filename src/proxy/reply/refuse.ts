import type { Refusal } from '../../policy/decision.ts';
import type { RequestFacts } from '../../policy/facts.ts';
import { fixedWording, prefixOf, timesRefused } from '../../policy/refusal.ts';
import type { Ending, Exchange } from '../exchange.ts';

const REFUSALS_AS_MESSAGES = 5;

/** Some agents answer every message that holds no call, and so would ask for ever. They do stop at an error. */
export function ignoresMessages(request: RequestFacts, { code }: Refusal): boolean {
  const recent = Array.from({ length: 2 * REFUSALS_AS_MESSAGES }, (_, age) => request.turn(age));
  return timesRefused(recent, code) >= REFUSALS_AS_MESSAGES;
}

/** Answers in place of a reply that has not begun. */
export function refuse({ listener, request, body, reply }: Exchange, refusal: Refusal, asError = false): Ending {
  if (refusal.standIn) {
    reply.send(request.refusal(refusal));
    return { outcome: 'replaced', refusal };
  }
  // There is no telling what kind of reply a malformed request expects.
  const isMalformed = refusal.code === 'ambiguous_request' && (!body.decoded || request.flaw?.kind === 'malformed');
  reply.headers['x-uhaa-refusal'] = refusal.code;
  if (asError || isMalformed || listener.services.settings.refusal === 'error') {
    reply.headers['x-should-retry'] = 'false';
    reply.send(
      request.dialect.error(
        400,
        refusal.code,
        isMalformed ? refusal.text : prefixOf(refusal.code) + fixedWording(refusal.code, refusal.fixedWording),
      ),
    );
  } else {
    reply.send(request.refusal(refusal));
  }
  return { outcome: 'refused', refusal };
}
