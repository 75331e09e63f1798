// For embeddings and unread routes, whose replies pass to the client without being judged.
import { Failure, refused } from '../../base/failure.ts';
import type { Refusal } from '../../policy/decision.ts';
import { fixedWording } from '../../policy/refusal.ts';
import type { Ending, Exchange, SentRequest } from '../exchange.ts';
import { Forwarding } from '../forward.ts';
import { type Headers, headersForClient } from '../upstream/headers.ts';

const EDGE_BYTES = 2048;

export interface Piped extends Pick<Ending, 'outcome' | 'refusal'> {
  /** Set if the request reached a model. `edges` is the start and the end of the reply. */
  readonly answer?: { readonly headers: Headers; readonly edges: string } | undefined;
}

/** Only model names are read from such a request, so a malformed one matters only if the policy lists allowed models. */
export function flawThatMatters({ client, request }: Exchange<SentRequest>): string | undefined {
  return client.policy.models.allow ? request.flaw?.reason : undefined;
}

export function refuseWithError({ reply }: Exchange<SentRequest>, refusal: Refusal): Ending {
  reply.fail(refused(refusal.code, fixedWording(refusal.code, refusal.fixedWording)));
  return { outcome: 'refused', refusal };
}

/** Forwards the request, and passes the reply on no faster than the client takes it. */
export function pipeReply(exchange: Exchange<SentRequest>): Promise<Piped> {
  const { listener, reply, context } = exchange;
  const forwarding = new Forwarding(exchange);
  let headers: Headers | undefined;
  let [start, tail] = ['', ''];
  return new Promise((resolve) => {
    const end = (ending: Ending): void =>
      resolve({ ...ending, answer: headers && { headers, edges: `${tail}\n${start}` } });
    context.onAbort((refusal) => end(refusal ? refuseWithError(exchange, refusal) : { outcome: 'abandoned' }));
    forwarding.start({
      onRequestStart(source) {
        // Count the request as answered from here, because the model works on it even if the client leaves.
        if (!context.signal.aborted) headers = {};
        context.onAbort(() => source.abort(new Error('the reply is no longer wanted')));
      },
      onResponseStart(_source, status, given) {
        headers = status < 300 ? given : undefined;
        const failure = forwarding.lendsKey ? undefined : forwarding.upstream.missedKey(status);
        if (failure) reply.fail(failure);
        else if (!reply.isOver) reply.start(status, headersForClient(given, forwarding.upstream));
      },
      onResponseData(source, chunk) {
        if (start.length < EDGE_BYTES) start += chunk.toString('latin1', 0, EDGE_BYTES);
        tail = (tail + chunk.subarray(-EDGE_BYTES).toString('latin1')).slice(-EDGE_BYTES);
        if (reply.isOver || reply.raw.write(chunk)) return;
        // A client that stops reading is given as long as an upstream that stops writing.
        source.pause();
        reply.raw.setTimeout(listener.services.settings.limits.timeoutMs).once('drain', () => source.resume());
      },
      onResponseEnd() {
        end({ outcome: headers ? 'completed' : 'failed' });
        if (!reply.isOver) reply.end();
      },
      onResponseError(_source, error) {
        if (context.signal.aborted) return;
        if (!reply.raw.headersSent) headers = undefined;
        end({ outcome: 'failed' });
        reply.fail(error instanceof Failure ? error : forwarding.upstream.failed(error));
      },
    });
  });
}
