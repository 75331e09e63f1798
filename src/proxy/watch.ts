import { Failure } from '../base/failure.ts';
import { isObject, parseJson } from '../base/json.ts';
import { ownTurn, pacer } from '../base/pace.ts';
import type { Holder } from '../governor/calls/call-judge.ts';
import { type ReplyFacts, unreadReply } from '../policy/facts.ts';
import { LARGE_BYTES } from './body/body.ts';
import type { Ending, Exchange } from './exchange.ts';
import type { Forwarding } from './forward.ts';
import { storeResults } from './reply/conversation.ts';
import { errorWording, withhold } from './reply/refuse.ts';
import { type Begun, Relay, type RelayEnd } from './reply/relay.ts';
import { isEventStream, withGatewayCost } from './upstream/headers.ts';

/** Relays the reply and reads it. However the reply ends, it is judged before any held bytes are released. */
export async function watch(exchange: Exchange, forwarding: Forwarding): Promise<Ending> {
  const { listener, context, reply, request } = exchange;
  const { governor } = listener.services;
  let relay!: Relay;
  let end = await new Promise<RelayEnd>((resolve) => {
    relay = new Relay(exchange, forwarding, resolve);
    forwarding.start(relay);
  });
  const { begun, firstByteAt } = relay;

  if (begun && begun.hold.heldBytes + begun.hold.reader.partial.length > LARGE_BYTES) await ownTurn();
  const pace = pacer();
  let { facts = unreadReply(request), refusal } = relay.conclude();
  if (begun && end.kind === 'whole' && isCutShort(begun, facts)) {
    end = { kind: 'broken', error: new Error('the reply stopped before its end') };
  }
  if (end.kind !== 'whole' && facts.state !== 'finished') facts = withWholeCalls(facts);

  const ending = { outcome: outcomeOf(end, begun, facts), firstByteAt };
  // With nothing held, the client need not wait for a judgement that can only be recorded.
  const isDelivered = end.kind === 'whole' && !refusal && begun?.hold.isPassing;
  if (isDelivered) begun.outlet.release();
  await pace();
  const unreadable = whyUnreadable(end, begun);
  const holder = begun && holderOf(exchange, begun, end);
  const { calls, usage, bill } = facts;
  refusal ??= await governor.judgeReply(context, { calls, usage, bill, unreadable, place: listener.place, holder });
  if (listener.witness && holder?.isWhole && !reply.isOver) {
    holder.keepWaiting();
    const calls = facts.calls.map((call) => ({ ...call, arguments: context.conceal(call.arguments) }));
    await listener.witness.beforeRelease(request, { ...facts, calls, text: context.conceal(facts.text) }, refusal);
    // A kill may have come during the wait.
    refusal ??= context.refusal;
  }

  if (refusal && begun && end.kind === 'whole' && !isDelivered && request.conversationId !== undefined) {
    await storeResults(exchange, forwarding, begun.hold.reader.resultsSaying(errorWording(refusal)));
  }
  // A reply that the upstream broke off must look broken, whatever was found in it.
  if (refusal && !reply.isOver && end.kind !== 'broken') {
    withhold(exchange, begun, refusal);
    ending.outcome = refusal.standIn ? 'replaced' : 'refused';
  } else {
    // The client left while its reply was judged, which may have taken minutes.
    if (refusal && end.kind === 'whole' && !isDelivered) ending.outcome = 'abandoned';
    refusal = undefined;
    if (end.kind === 'whole') begun?.outlet.release();
    else if (end.kind !== 'broken') reply.breakOff();
    else reply.fail(end.error instanceof Failure ? end.error : forwarding.upstream.failed(end.error));
  }
  if (begun && facts.bill) facts = { ...facts, bill: withGatewayCost(facts.bill, begun.headers) };
  // A gateway that timed out had passed the request on, so the model may have worked on it.
  if (begun?.status === 504) return { refusal, facts: unreadReply(request), ...ending };
  const modelWorked = begun ? begun.status < 300 : forwarding.wasSent;
  return { refusal, facts: modelWorked ? facts : undefined, ...ending };
}

function holderOf({ request, context, reply }: Exchange, { status, hold, outlet }: Begun, { kind }: RelayEnd): Holder {
  return {
    isWhole: kind === 'whole' && status < 300 && !reply.isOver,
    keepWaiting: () => outlet.keepWaiting(),
    standIn: request.standInWriter(context.client.policy.toolMap, hold.reader),
  };
}

/** Whether the transfer ended cleanly although the reply was incomplete. */
function isCutShort({ status, headers, hold }: Begun, facts: ReplyFacts): boolean {
  if (!hold.isRead) return false;
  // Without a length or chunking, a server that crashes looks the same as one that has finished.
  const isDelimited = status === 204 || headers['content-length'] || headers['transfer-encoding'];
  const mayBeCut = !isDelimited && (facts.state === 'open' || hold.reader.endsInsideEvent) && !hold.reader.skipped;
  return mayBeCut || (!hold.isPassing && isUnfinished(headers, facts) && facts.calls.length > 0);
}

function isUnfinished(headers: Begun['headers'], { state }: ReplyFacts): boolean {
  return state === 'failed' || (state === 'open' && isEventStream(headers));
}

/** Drops incomplete calls. Otherwise `rm -rf /tmp/x`, cut short, could be judged as `rm -rf /`. */
function withWholeCalls(facts: ReplyFacts): ReplyFacts {
  return { ...facts, calls: facts.calls.filter((call) => isObject(parseJson(call.arguments))) };
}

function whyUnreadable({ kind }: RelayEnd, begun: Begun | undefined): string | undefined {
  if (kind === 'too-large') return 'is larger than the 32 MB that can be held';
  if (kind !== 'whole' || !begun?.hold.reader.unreadable) return undefined;
  return begun.hold.reader.skipped ? 'is too large to read' : 'holds a tool call that cannot be read';
}

function outcomeOf({ kind }: RelayEnd, begun: Begun | undefined, facts: ReplyFacts): Ending['outcome'] {
  // Some clients hang up at the stream's last event, a moment before the transfer ends.
  if (kind === 'abandoned')
    return facts.state === 'finished' && begun?.hold.heldBytes === 0 ? 'completed' : 'abandoned';
  if (kind !== 'whole' || !begun || begun.status >= 300) return 'failed';
  return begun.hold.isRead && isUnfinished(begun.headers, facts) ? 'failed' : 'completed';
}
