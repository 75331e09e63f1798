import type { Dispatcher } from 'undici';
import { Failure } from '../base/failure.ts';
import { isFree } from '../governor/budgets/pricing.ts';
import { isCapped } from '../policy/budget.ts';
import type { Exchange, SentRequest } from './exchange.ts';
import { settleLostAttempt } from './settle.ts';
import { addressTo } from './upstream/headers.ts';
import { isGatewayError, type Upstream, upstreamFor } from './upstream/upstream.ts';

type Controller = Dispatcher.DispatchController;

/** Codex searches the web through its provider. We cannot read the reply, but stops and budgets apply to the request. */
const CODEX_SEARCH = /^(?:\/v1|\/backend-api\/codex)?\/alpha\/search$/;
const SUPERSEDED = new Error('the request is sent again');

/**
 * Sends a request upstream. The bytes are unchanged, unless they hold a credential or a budget needs usage that the
 * client did not ask for. Until the reply's headers have been passed on, it may retry without asking for usage, or at a
 * fallback upstream.
 */
export class Forwarding {
  upstream: Upstream;
  /** The proxy asked for a usage chunk that the client did not. */
  askedForUsage = false;
  /** The latest attempt went out on a connection, so its upstream may bill for it. */
  wasSent = false;
  readonly #exchange: Exchange<SentRequest>;
  /** A route that we cannot read gets no fallback, and its reply may be compressed. */
  readonly #isRead: boolean;
  readonly lendsKey: boolean;
  readonly #fallbacks: Upstream[];
  /** A fallback at any other origin gets none of the client's credentials. */
  readonly #firstOrigin: string;

  constructor(exchange: Exchange<SentRequest>) {
    const { listener, request, context } = exchange;
    this.#exchange = exchange;
    this.upstream = exchange.upstream ?? upstreamFor(listener.upstreams, request.routingModel);
    this.#isRead = exchange.kind.name !== 'unread';
    this.lendsKey = this.#isRead || CODEX_SEARCH.test(exchange.target.path);
    this.#firstOrigin = this.upstream.origin;
    this.#fallbacks = (this.#isRead ? this.upstream.fallbacks : []).filter(
      ({ priceContext }) => !context.mustBeFree || isFree(listener.services.pricing, request.model, priceContext),
    );
  }

  start(handler: Dispatcher.DispatchHandler, mayAskForUsage = true): void {
    const { listener, raw, request, body, context, reply } = this.#exchange;
    const { upstream } = this;
    const takesUsage = upstream.takesUsage.get(request.model);
    const needsUsage = context.enforcing && isCapped(context.client) && takesUsage !== false;
    const usageEdits = needsUsage && mayAskForUsage ? (request.usageEdits?.() ?? []) : [];
    const withUsage = usageEdits.length > 0;
    const edited = request.edited?.([...usageEdits, ...(context.masking?.edits ?? [])]);
    const bytes = edited ?? body.raw;
    const { origin, path, headers } = this.address();
    if (this.#isRead) headers['accept-encoding'] = 'identity';
    // With this header, llama.cpp keeps generating after we disconnect, and replays the whole reply to whoever asks.
    if (context.enforcing) delete headers['x-conversation-id'];
    if (raw.method !== 'GET') headers['content-length'] = String(bytes.length);
    if (edited || !body.isEncoded) delete headers['content-encoding'];
    this.askedForUsage = withUsage;
    this.wasSent = false;

    let state: 'waiting' | 'answered' | 'superseded' = 'waiting';
    const again = (source: Controller | undefined, next: () => void): void => {
      state = 'superseded';
      source?.abort(SUPERSEDED);
      next();
    };
    const attempt: Dispatcher.DispatchHandler = {
      onRequestStart: (source, extra) => {
        this.wasSent = true;
        handler.onRequestStart?.(source, extra);
      },
      onResponseStart: (source, status, head, message) => {
        if (status < 200) return;
        upstream.answered(status);
        const mayHaveRefused =
          withUsage && (status === 400 || status === 422) && !upstream.takesUsage.get(request.model);
        if (mayHaveRefused) return again(source, () => this.start(handler, false));
        if (isGatewayError(status) && this.#fallBack(`status ${status}`, status === 504))
          return again(source, () => this.start(handler));
        if (status < 300 && (withUsage || !mayAskForUsage)) upstream.takesUsage.set(request.model, mayAskForUsage);
        state = 'answered';
        handler.onResponseStart?.(source, status, head, message);
      },
      onResponseData: (source, chunk) => state === 'answered' && handler.onResponseData?.(source, chunk),
      onResponseEnd: (source, trailers) => state === 'answered' && handler.onResponseEnd?.(source, trailers),
      onResponseError: (source, error) => {
        if (state === 'superseded') return;
        // Only the proxy aborts a request, when the client has left or the session is killed, so an abort gets no
        // fallback.
        const mayGoOn = state === 'waiting' && !source?.aborted && !reply.isOver && this.#fallbacks.length > 0;
        if (mayGoOn && this.#fallBack(upstream.failed(error).code, this.wasSent))
          again(undefined, () => this.start(handler));
        else handler.onResponseError?.(source, error);
      },
    };
    try {
      listener.dispatcher.dispatch({ origin, path, method: raw.method ?? 'POST', headers, body: bytes }, attempt);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      attempt.onResponseError?.(undefined as never, error);
    }
  }

  /** Where the request goes now, and with what headers. */
  address(): ReturnType<typeof addressTo> {
    const isDiverted = this.upstream.origin !== this.#firstOrigin;
    return addressTo(this.upstream, this.#exchange, { lendKey: this.lendsKey, isDiverted });
  }

  #fallBack(cause: string, mayBill: boolean): boolean {
    const next = this.#fallbacks.shift();
    if (!next) return false;
    const { listener, context } = this.#exchange;
    const [from, to] = [this.upstream.settings.name, next.settings.name];
    listener.services.log.warn(
      { session: context.session.id },
      `${from} failed (${cause}), so the request goes to ${to}`,
    );
    if (mayBill) settleLostAttempt(this.#exchange);
    this.upstream = next;
    this.#exchange.upstream = next;
    return true;
  }
}
