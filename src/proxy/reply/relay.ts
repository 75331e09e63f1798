import type { OutgoingHttpHeaders } from 'node:http';
import type { Transform } from 'node:stream';
import type { Dispatcher } from 'undici';
import { Failure } from '../../base/failure.ts';
import { ownTurn } from '../../base/pace.ts';
import type { Restorer } from '../../dialects/reply/restorer.ts';
import type { Refusal } from '../../policy/decision.ts';
import type { ReplyFacts } from '../../policy/facts.ts';
import { hasRules } from '../../policy/rules/index.ts';
import { decoderFor, encodingOf } from '../body/encoding.ts';
import type { Reserve } from '../body/memory-budget.ts';
import type { Exchange } from '../exchange.ts';
import type { Forwarding } from '../forward.ts';
import { type Headers, headersForClient, isEventStream } from '../upstream/headers.ts';
import { Hold, type HoldOptions } from './hold.ts';
import { Outlet } from './outlet.ts';

/** Why no more of a reply will come. */
export type RelayEnd =
  | { readonly kind: 'whole' | 'abandoned' | 'too-large' | 'refused' }
  | { readonly kind: 'broken'; readonly error: unknown };

/** A reply whose headers have arrived. */
export interface Begun {
  readonly status: number;
  readonly headers: Headers;
  readonly hold: Hold;
  readonly outlet: Outlet;
}

const MOST_HELD_BYTES = 32 * 1024 * 1024;
/** Most replies hold fewer bytes than a socket buffers. Up to this size, no memory is reserved. */
const HELD_UNRESERVED = 64 * 1024;
/** The hold's buffer may be half empty, and the reply's calls are also kept as text. */
const MEMORY_PER_HELD_BYTE = 3;
/** Node would read up to 2 MB from each socket in one turn, so a few dozen fast replies could delay all other traffic. */
const READ_PER_TURN = 256 * 1024;
const NO_LONGER_WANTED = new Error('the reply is no longer wanted');

/** Moves one reply from the upstream through its hold, no faster than the client takes it. It keeps nothing itself. */
export class Relay implements Dispatcher.DispatchHandler {
  begun: Begun | undefined;
  firstByteAt: number | undefined;
  readonly #exchange: Exchange;
  readonly #forwarding: Forwarding;
  /** Unset once it has been called. */
  #onEnd: ((end: RelayEnd) => void) | undefined;
  /** The end to report once the decoder has flushed its output. */
  #draining: RelayEnd | undefined;
  #source: Dispatcher.DispatchController | undefined;
  #decoder: Transform | undefined;
  #restorer: Restorer | undefined;
  #reserve: Reserve | undefined;
  #heldAllowed = HELD_UNRESERVED;
  #received = 0;
  #nextPauseAt = READ_PER_TURN;
  /** Set by a kill, by a rule that objects in mid-reply, or by an error of ours under `on_error: closed`. */
  #refusal: Refusal | undefined;
  #hasThrown = false;

  constructor(exchange: Exchange, forwarding: Forwarding, onEnd: (end: RelayEnd) => void) {
    this.#exchange = exchange;
    this.#forwarding = forwarding;
    this.#onEnd = onEnd;
    exchange.context.onAbort((refusal) => {
      this.#refusal ??= refusal;
      if (refusal) this.#report({ kind: 'refused' });
      // A client that has had all of a reply of known length may leave a moment before the transfer ends.
      else if (!this.begun?.outlet.hasSentAll) this.#end({ kind: 'abandoned' });
    });
  }

  onRequestStart(source: Dispatcher.DispatchController): void {
    this.#source = source;
    if (!this.#onEnd) source.abort(NO_LONGER_WANTED);
  }

  onResponseStart(_source: Dispatcher.DispatchController, status: number, headers: Headers): void {
    if (status < 200 || !this.#onEnd) return;
    const { listener, request, context, reply } = this.#exchange;
    const { upstream, askedForUsage } = this.#forwarding;
    const { governor, settings } = listener.services;

    const encoding = encodingOf(headers['content-encoding']);
    this.#decoder = status < 300 && encoding ? this.#decoderFor(encoding) : undefined;
    const holdsCalls = listener.witness !== undefined || (context.enforcing && hasRules(context.client.policy));
    const isStream = isEventStream(headers) || (request.stream && headers['content-length'] === undefined);
    const values = context.masking?.values;
    if (values?.size && status < 300) this.#restorer = request.restorer(values);
    let state: HoldOptions['state'] = encoding && !isStream && !this.#restorer ? 'buffering' : 'filtering';
    if (!holdsCalls && !askedForUsage) state = 'tee';
    if (status >= 300 || (encoding && !this.#decoder)) state = 'opaque';
    const hold = new Hold(request, {
      state,
      holdsCalls,
      stripsUsage: askedForUsage,
      admits: (sighting) => {
        this.#refusal ??= governor.judgeSoFar(context, sighting);
        return !this.#refusal;
      },
    });
    const head: OutgoingHttpHeaders = headersForClient(headers, upstream);
    const outlet = new Outlet(reply, hold, { status, headers: head }, settings.limits.timeoutMs, () => this.#resume());
    this.begun = { status, headers, hold, outlet };

    if (status < 300 && state === 'opaque' && hasRules(context.client.policy)) {
      this.#refusal = governor.skipCheck(context, {
        cause: 'the reply is compressed in a way that the proxy cannot read',
      });
      if (this.#refusal) this.#report({ kind: 'refused' });
    }
    if (this.#onEnd !== undefined) outlet.begin();
  }

  onResponseData(_source: Dispatcher.DispatchController, chunk: Buffer): void {
    this.firstByteAt ??= Date.now();
    this.#received += chunk.length;
    if (!this.#onEnd || !this.begun) return;
    this.#send(this.begun.hold.received(chunk));
    if (!this.#decoder) this.#read(chunk);
    else if (!this.#decoder.destroyed && !this.#decoder.write(chunk)) this.#pause();
    if (this.begun.hold.state === 'buffering') this.#boundHold();
    if (this.#received < this.#nextPauseAt || !this.#onEnd) return;
    this.#nextPauseAt = this.#received + READ_PER_TURN;
    this.#pause();
    void ownTurn().then(() => this.#resume());
  }

  onResponseEnd(): void {
    this.#source = undefined;
    this.#end({ kind: 'whole' });
  }

  onResponseError(_source: Dispatcher.DispatchController, error: Error): void {
    this.#source = undefined;
    this.#end({ kind: 'broken', error });
  }

  /** Reads what is left after the relay has ended. Returns no facts if there was no reply, or if reading throws. */
  conclude(): { facts?: ReplyFacts | undefined; refusal: Refusal | undefined } {
    const hold = this.begun?.hold;
    try {
      if (!this.#refusal) hold?.end();
      return { facts: hold?.reader.facts(), refusal: this.#refusal };
    } catch (error) {
      this.#onOwnFault(error);
      return { refusal: this.#refusal };
    }
  }

  #onOwnFault(error: unknown): void {
    const { listener, context } = this.#exchange;
    if (!this.#hasThrown) this.#refusal ??= listener.services.governor.skipCheck(context, { error });
    this.#hasThrown = true;
  }

  #decoderFor(encoding: string): Transform | undefined {
    return decoderFor(encoding)
      ?.on('data', (bytes: Buffer) => this.#read(bytes))
      .on('drain', () => this.#resume())
      .on('end', () => this.#report(this.#draining ?? { kind: 'whole' }))
      .on('error', (error) => {
        // If only our copy fails to decompress, carry on without reading it. The client has the original bytes.
        if (!this.begun?.hold.isPassing) this.#report({ kind: 'broken', error });
        else if (this.#draining) this.#report(this.#draining);
        else this.#resume();
      });
  }

  #read(bytes: Buffer): void {
    const hold = this.#onEnd && this.begun?.hold;
    if (!hold) return;
    let passed: Buffer | undefined;
    try {
      passed = hold.read(this.#restorer && !hold.isPassing ? this.#restorer.push(bytes) : bytes);
    } catch (error) {
      this.#onOwnFault(error);
      if (!this.#refusal) passed = hold.giveUp();
    }
    this.#send(passed);
    if (this.#refusal) this.#report({ kind: 'refused' });
    else this.#boundHold();
  }

  #boundHold(): void {
    const heldBytes = (this.begun?.hold.heldBytes ?? 0) + (this.#restorer?.heldBytes ?? 0);
    if (heldBytes === 0 || !this.#onEnd) return;
    this.begun?.outlet.keepAlive();
    if (heldBytes <= this.#heldAllowed) return;
    if (heldBytes > MOST_HELD_BYTES) {
      this.#report({ kind: 'too-large' });
      return;
    }
    const { listener, reply } = this.#exchange;
    try {
      this.#reserve ??= listener.bodies.memory.reserveFor(reply.raw);
      this.#reserve(MEMORY_PER_HELD_BYTE * (heldBytes - this.#heldAllowed));
      this.#heldAllowed = heldBytes;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.#report({ kind: 'broken', error });
    }
  }

  #send(bytes: Buffer | undefined): void {
    if (!bytes?.length || !this.begun || this.begun.outlet.write(bytes)) return;
    this.#pause();
    if (!this.begun.hold.isPassing) this.#decoder?.pause();
  }

  /** Never pauses at the body's last byte, where undici would mistake the server's disconnect for a broken transfer. */
  #pause(): void {
    if (this.#received !== Number(this.begun?.headers['content-length'])) this.#source?.pause();
  }

  #resume(): void {
    if (this.begun?.outlet.isStalled) return;
    this.#decoder?.resume();
    if (!this.#decoder?.writableNeedDrain) this.#source?.resume();
  }

  /** Ends the relay. The part of a compressed reply that the client has received is decoded first, so that it can be judged. */
  #end(end: RelayEnd): void {
    const drains = end.kind === 'whole' || this.begun?.hold.isPassing;
    if (!this.#decoder || this.#decoder.destroyed || !drains) this.#report(end);
    else if (!this.#draining) {
      this.#draining = end;
      this.#decoder.end();
      this.#source?.abort(NO_LONGER_WANTED);
    }
  }

  #report(end: RelayEnd): void {
    const rest = end.kind === 'whole' || end.kind === 'broken' ? this.#restorer?.end() : undefined;
    this.#restorer = undefined;
    if (rest?.length) this.#read(rest);
    const onEnd = this.#onEnd;
    this.#onEnd = undefined;
    this.#decoder?.destroy();
    onEnd?.(end);
    this.#source?.abort(NO_LONGER_WANTED);
  }
}
