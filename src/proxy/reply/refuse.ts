// A refusal is a message where the client will show it and can safely send it back. Anywhere else it is an error.
import type { IncomingHttpHeaders } from 'node:http';
import { parseObject } from '../../base/json.ts';
import type { ReplyReader } from '../../dialects/reply/reader.ts';
import type { LocalReply } from '../../dialects/types.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { RequestFacts } from '../../policy/facts.ts';
import { fixedWording, prefixOf, timesRefused } from '../../policy/refusal.ts';
import type { Ending, Exchange } from '../exchange.ts';
import type { Begun } from './relay.ts';

const REFUSALS_AS_MESSAGES = 5;

/** Answers in place of a reply of which the client has had nothing. */
export function refuse(exchange: Exchange, refusal: Refusal, replaced?: ReplyReader): Ending {
  const { listener, request, body, reply } = exchange;
  if (refusal.standIn) {
    reply.send(request.refusal(refusal, replaced));
    return { outcome: 'replaced', refusal };
  }
  // There is no telling what kind of reply a malformed request expects.
  const isMalformed = refusal.code === 'ambiguous_request' && (!body.decoded || request.flaw?.kind === 'malformed');
  const prefersError =
    listener.services.settings.refusal === 'error' || (!replaced && ignoresMessages(request, refusal));
  reply.headers['x-uhaa-refusal'] = refusal.code;
  if (isMalformed || prefersError || !takesMessage(exchange, replaced)) {
    reply.headers['x-should-retry'] = 'false';
    reply.send(errorFor(exchange, refusal, isMalformed ? refusal.text : undefined));
  } else {
    reply.send(request.refusal(refusal, replaced));
  }
  return { outcome: 'refused', refusal };
}

/** Answers in place of the model's reply, in whatever form the client can still take. */
export function withhold(exchange: Exchange, begun: Begun | undefined, refusal: Refusal): void {
  const { reply, request } = exchange;
  const reader = begun?.hold.reader;
  if (!begun || !reply.raw.headersSent) refuse(exchange, refusal, reader);
  else if (!begun.outlet.canAppend) reply.breakOff();
  else if (!refusal.standIn && !takesMessage(exchange, reader))
    begun.outlet.refuse(refusal, errorFor(exchange, refusal));
  else if (!begun.outlet.hasSentBody && request.stream) reply.raw.end(request.refusal(refusal, reader).body);
  else begun.outlet.refuse(refusal);
}

/** Agents retry an error whose wording has a number or speaks of limits, so this one's is fixed. */
export function errorWording({ code, fixedWording: wording }: Refusal): string {
  return prefixOf(code) + fixedWording(code, wording);
}

function errorFor({ request }: Exchange, refusal: Refusal, message = errorWording(refusal)): LocalReply {
  return request.dialect.error(400, refusal.code, message);
}

function takesMessage({ raw, request }: Exchange, replaced: ReplyReader | undefined): boolean {
  return !isMarkedAsCompaction(raw.headers) && request.takesMessage(replaced);
}

/** Codex always marks it, whatever prompt its user has set. Claude Code does under `CLAUDE_CODE_GATEWAY_HINT_HEADERS`. */
function isMarkedAsCompaction(headers: IncomingHttpHeaders): boolean {
  const codex = parseObject(String(headers['x-codex-turn-metadata']));
  return [codex?.request_kind, headers['x-claude-code-request-class']].includes('compaction');
}

/** Some agents answer every message that holds no call, and so would ask for ever. They do stop at an error. */
function ignoresMessages(request: RequestFacts, { code }: Refusal): boolean {
  const recent = Array.from({ length: 2 * REFUSALS_AS_MESSAGES }, (_, age) => request.turn(age));
  return timesRefused(recent, code) >= REFUSALS_AS_MESSAGES;
}
