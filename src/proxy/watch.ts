import type { Dispatcher } from 'undici';
import { Failure } from '../base/failure.ts';
import type { ReplyFacts, ReplyReader } from '../dialects/types.ts';
import { isGranted } from '../governor/sessions/context.ts';
import { hasRules } from '../policy/calls.ts';
import type { Refusal } from '../policy/decision.ts';
import { attestModel } from '../policy/models.ts';
import type { Reserve } from './body/memory-budget.ts';
import type { Ending, Exchange } from './exchange.ts';
import type { Forwarding } from './forward.ts';
import { refuse } from './reply/refuse.ts';
import { Relay } from './reply/relay.ts';
import { type Headers, headersForClient, isEventStream } from './upstream/headers.ts';

const MOST_HELD_BYTES = 32 * 1024 * 1024;
/** Most replies hold less than a socket buffers, and need claim no room. */
const HELD_UNCLAIMED = 64 * 1024;
/** Its buffer may be half empty, and its calls are kept as text too. */
const MEMORY_PER_HELD_BYTE = 3;
/** Agents give up after 240 s without an event, and load balancers often after 60 s. */
const KEEP_ALIVE_MS = 10_000;
const NO_LONGER_WANTED = new Error('the reply is no longer wanted');

/** Relays the reply and reads it. When enforcing, tool calls are held until they are judged. */
export function watch(exchange: Exchange, forwarding: Forwarding): Promise<Ending> {
  return new Promise((resolve) => forwarding.start(new Watcher(exchange, forwarding, resolve)));
}

class Watcher implements Dispatcher.DispatchHandler {
  readonly #exchange: Exchange;
  readonly #forwarding: Forwarding;
  readonly #holds: boolean;
  readonly #reader: ReplyReader;
  /** Unset once the exchange has ended. */
  #resolve: ((ending: Ending) => void) | undefined;
  #source: Dispatcher.DispatchController | undefined;
  #relay: Relay | undefined;
  #head: { readonly status: number; readonly headers: Headers } | undefined;
  #firstByteAt: number | undefined;
  #keepAlive: NodeJS.Timeout | undefined;
  #isAttested: boolean;
  #reserve: Reserve | undefined;
  #heldAllowed = HELD_UNCLAIMED;

  constructor(exchange: Exchange, forwarding: Forwarding, resolve: (ending: Ending) => void) {
    const { request, context, reply, raw } = exchange;
    const { policy } = context.client;
    this.#exchange = exchange;
    this.#forwarding = forwarding;
    this.#resolve = resolve;
    this.#holds = context.enforcing && hasRules(policy);
    this.#isAttested = !policy.models.attest;
    const attests = policy.models.attest && !isGranted(context, 'route_mismatch');
    this.#reader = request.readReply({
      hold: this.#holds,
      stripUsage: forwarding.askedForUsage,
      markup: raw.headers['user-agent']?.startsWith('QwenCode') ?? false,
      admitsModel: attests ? (served) => !attestModel(policy.models, request.model, served) : undefined,
    });
    context.onKill = (refusal) => this.#refuse(refusal);
    reply.raw.once('close', () => this.#onClientGone());
  }

  onRequestStart(source: Dispatcher.DispatchController): void {
    this.#source = source;
    if (!this.#resolve) source.abort(NO_LONGER_WANTED);
  }

  onResponseStart(source: Dispatcher.DispatchController, status: number, headers: Headers): void {
    if (status < 200 || !this.#resolve) return;
    const { listener, request, reply, context } = this.#exchange;
    const { upstream, askedForUsage } = this.#forwarding;
    upstream.answered();
    this.#head = { status, headers };
    this.#relay = new Relay(source, { status, headers: headersForClient(headers, upstream) }, this.#reader, reply, {
      edits: this.#holds || askedForUsage,
      expectsStream: request.stream,
      stallMs: listener.runtime.settings.limits.timeoutMs,
      onRead: () => this.#onRead(),
      onEnd: () => this.#onEnd(),
      onError: (error) => this.#fail(error),
    });
    if (status < 300 && this.#relay.passage === 'blind' && hasRules(context.client.policy)) {
      const reason = 'the reply is compressed in a way that the proxy cannot read';
      this.#refuse(listener.runtime.supervisor.decider.failed(context, reason, context.client.policy.onError));
    }
    if (this.#resolve !== undefined) this.#relay.begin();
  }

  onResponseData(_source: Dispatcher.DispatchController, chunk: Buffer): void {
    this.#firstByteAt ??= Date.now();
    if (this.#resolve) this.#relay?.push(chunk);
  }

  onResponseEnd(): void {
    this.#source = undefined;
    if (this.#resolve) this.#relay?.end();
  }

  onResponseError(_source: Dispatcher.DispatchController, error: Error): void {
    this.#source = undefined;
    this.#fail(error);
  }

  #onRead(): void {
    this.#attest();
    const heldBytes = this.#relay?.heldBytes ?? 0;
    if (heldBytes === 0 || !this.#resolve) return;
    if (heldBytes > MOST_HELD_BYTES) {
      this.#refuse(this.#unreadable('is larger than the 32 MB that can be held'));
      return;
    }
    const { listener, reply } = this.#exchange;
    if (heldBytes > this.#heldAllowed) {
      this.#reserve ??= listener.bodies.memory.reserveFor(reply.raw);
      this.#reserve(MEMORY_PER_HELD_BYTE * (heldBytes - this.#heldAllowed));
      this.#heldAllowed = heldBytes;
    }
    if (reply.raw.headersSent) this.#keepAlive ??= setInterval(() => this.#nudge(), KEEP_ALIVE_MS);
  }

  #onEnd(): void {
    if (!this.#resolve || !this.#relay || !this.#head) return;
    if (this.#relay.passage === 'blind') {
      this.#relay.release();
      this.#finish({ outcome: this.#head.status < 300 ? 'completed' : 'failed' });
      return;
    }
    this.#reader.end();
    this.#attest();
    if (!this.#resolve) return;

    const facts = this.#reader.facts();
    const { status, headers } = this.#head;
    const isUnfinished = facts.state === 'failed' || (facts.state === 'open' && isEventStream(headers));
    // Where only the connection's end marks the reply's end, a server that dies looks like one that is done.
    const isDelimited = status === 204 || headers['content-length'] || headers['transfer-encoding'];
    const mayBeCut = !isDelimited && (facts.state === 'open' || this.#reader.endsInsideEvent);
    if ((mayBeCut && !this.#reader.skipped) || (isUnfinished && this.#holds && facts.calls.length > 0)) {
      this.#fail(new Error('the reply stopped before its end'));
      return;
    }
    // With nothing held, the client need not wait for a judgement that can only be recorded.
    if (!this.#holds) this.#relay.release();
    this.#refuse(this.#judge(facts));
    if (this.#holds && this.#resolve !== undefined) this.#relay.release();
    this.#finish({ outcome: isUnfinished ? 'failed' : 'completed', facts });
  }

  #judge({ calls }: ReplyFacts): Refusal | undefined {
    const { listener, context } = this.#exchange;
    const { supervisor } = listener.runtime;
    if (!hasRules(context.client.policy)) return undefined;
    if (this.#reader.unreadable) return this.#unreadable('holds a tool call that cannot be read');
    try {
      return supervisor.judgeCalls(context, calls, listener.place);
    } catch (error) {
      return supervisor.decider.threw(context, error);
    }
  }

  #attest(): void {
    const served = this.#reader.servedModel;
    if (this.#isAttested || !served) return;
    this.#isAttested = true;
    const { listener, context, request } = this.#exchange;
    const finding = attestModel(context.client.policy.models, request.model, served);
    this.#refuse(finding && listener.runtime.supervisor.decider.refuse(context, finding));
  }

  #unreadable(fault: string): Refusal | undefined {
    const { listener, context } = this.#exchange;
    const reason = `the model's reply was withheld because it ${fault}`;
    const evidence = { wayOut: 'Ask again, for a smaller step.' };
    return listener.runtime.supervisor.decider.refuse(context, { code: 'ambiguous_request', reason, evidence });
  }

  #nudge(): void {
    const isQuiet = Date.now() - (this.#relay?.lastWriteAt ?? 0) >= KEEP_ALIVE_MS / 2;
    const event = isQuiet && this.#reader.heldBytes > 0 ? this.#reader.keepAlive() : undefined;
    if (event) this.#relay?.write(event);
  }

  /** Ends the exchange with the refusal, if there is one, in whatever form the client can still take. */
  #refuse(refusal: Refusal | undefined): void {
    if (!refusal || !this.#resolve) return;
    const { reply, request } = this.#exchange;
    if (!reply.raw.headersSent) refuse(this.#exchange, refusal);
    else if (!this.#canAppend()) reply.breakOff();
    else if (this.#relay?.lastWriteAt === undefined && request.stream) reply.raw.end(request.refusal(refusal).body);
    else reply.raw.end(this.#reader.refuse(refusal));
    this.#finish({ outcome: 'refused', refusal });
  }

  #canAppend(): boolean {
    const headers = this.#head?.headers ?? {};
    const isPlainStream = isEventStream(headers) && !headers['content-length'] && !headers['content-encoding'];
    if (this.#relay?.passage !== 'edited' && !(this.#relay?.passage === 'copy' && isPlainStream)) return false;
    // A normal end after part of a call makes some agents repair the call and run it.
    return !this.#reader.midEvent && (this.#holds || this.#reader.facts().calls.length === 0);
  }

  #fail(error: unknown): void {
    if (!this.#resolve) return;
    this.#exchange.reply.fail(error instanceof Failure ? error : this.#forwarding.upstream.failed(error));
    this.#finish({ outcome: 'failed' });
  }

  #onClientGone(): void {
    if (!this.#resolve || this.#relay?.hasSentAll) return;
    // Some clients hang up at the stream's last event, a moment before the transfer ends.
    const facts = this.#reader.facts();
    this.#finish({ outcome: facts.state === 'finished' && this.#reader.heldBytes === 0 ? 'completed' : 'abandoned' });
  }

  #finish({ outcome, refusal, facts }: Ending): void {
    const resolve = this.#resolve;
    if (!resolve) return;
    this.#resolve = undefined;
    const modelWorked = this.#head ? this.#head.status < 300 : outcome !== 'failed' && this.#source !== undefined;
    clearInterval(this.#keepAlive);
    this.#relay?.destroy();
    this.#source?.abort(NO_LONGER_WANTED);
    resolve({
      outcome,
      refusal,
      facts: modelWorked ? (facts ?? this.#reader.facts()) : undefined,
      firstByteAt: this.#firstByteAt,
    });
  }
}
