import { describeError } from '../../base/errors.ts';
import type { Json } from '../../base/json.ts';
import type { Exchange } from '../exchange.ts';
import type { Forwarding } from '../forward.ts';

/** OpenAI's limit. */
const ITEMS_PER_REQUEST = 20;
const STORED_WITHIN_MS = 10_000;

/**
 * Adds results for withheld calls to a `conversation` of OpenAI's. The server has stored the calls there, and rejects
 * every later request while one of them has no result. The client never saw them, so it cannot give one.
 */
export async function storeResults(
  exchange: Exchange,
  forwarding: Forwarding,
  results: readonly Json[],
): Promise<void> {
  const { listener, request, context } = exchange;
  const { origin, path, headers: given } = forwarding.address();
  const items = `/conversations/${encodeURIComponent(request.conversationId ?? '')}/items`;
  const { 'content-length': _length, 'content-encoding': _encoding, 'idempotency-key': _key, ...headers } = given;
  const signal = AbortSignal.timeout(STORED_WITHIN_MS);
  try {
    for (let start = 0; start < results.length; start += ITEMS_PER_REQUEST) {
      const { statusCode, body } = await listener.dispatcher.request({
        origin,
        path: path.replace(/\/responses(?=\?|$)/i, () => items),
        method: 'POST',
        headers,
        body: JSON.stringify({ items: results.slice(start, start + ITEMS_PER_REQUEST) }),
        signal,
      });
      await body.dump();
      if (statusCode >= 300) throw new Error(`status ${statusCode}`);
    }
  } catch (error) {
    listener.services.log.warn(
      { session: context.session.id },
      `no result could be stored for a withheld call (${describeError(error)}); if the provider rejects this conversation, start a new one`,
    );
  }
}
