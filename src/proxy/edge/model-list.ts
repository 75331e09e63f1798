import { asObject, isObject, type Json } from '../../base/json.ts';
import { namesModel } from '../../policy/models.ts';
import type { Incoming } from '../exchange.ts';
import { addressTo } from '../upstream/headers.ts';
import { namedModels } from '../upstream/ranking.ts';
import { type Upstream, upstreamOf } from '../upstream/upstream.ts';

const LIST_DEADLINE_MS = 5000;
const LARGEST_LIST = 16 * 1024 * 1024;

/** Merges the upstreams' model lists. Each model is taken from the upstream that a request for it would go to. */
export async function sendModelList(incoming: Incoming): Promise<void> {
  const { listener, target, reply } = incoming;
  const isOllamas = target.route === '/api/tags';
  const [listKey, nameKey] = isOllamas ? ['models', 'name'] : ['data', 'id'];
  const lists = await Promise.all(
    listener.upstreams.map(async (upstream) => {
      const listed = await fetchList(incoming, upstream, listKey);
      return listed.filter((entry) => upstreamOf(listener.upstreams, String(entry[nameKey])) === upstream);
    }),
  );
  const entries = lists.flat();
  if (!isOllamas) {
    for (const { model, upstream } of namedModels(listener.upstreamSettings)) {
      const isListed = entries.some((entry) => namesModel(model, String(entry.id)));
      if (!isListed) entries.push({ id: model, object: 'model', created: 0, owned_by: upstream.name });
    }
  }
  const body = JSON.stringify(isOllamas ? { models: entries } : { object: 'list', data: entries, has_more: false });
  reply.send({ status: 200, contentType: 'application/json', body });
}

/** Returns an empty list if the upstream is down or has no such route, so that the other lists are still shown. */
async function fetchList(incoming: Incoming, upstream: Upstream, listKey: string): Promise<Json[]> {
  const { listener, target } = incoming;
  const listTarget = { ...target, path: target.route === '/api/tags' ? target.route : '/v1/models' };
  const { origin, path, headers } = addressTo(upstream, { ...incoming, target: listTarget }, { lendKey: true });
  try {
    const { body } = await listener.dispatcher.request({
      origin,
      path,
      method: 'GET',
      headers: { ...headers, accept: 'application/json', 'accept-encoding': 'identity', 'content-length': undefined },
      signal: AbortSignal.timeout(LIST_DEADLINE_MS),
    });
    const list = asObject(await readList(body))[listKey];
    return Array.isArray(list) ? list.filter(isObject) : [];
  } catch {
    return [];
  }
}

async function readList(body: AsyncIterable<Buffer>): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > LARGEST_LIST) return undefined;
    chunks.push(chunk);
  }
  return JSON.parse(new TextDecoder().decode(Buffer.concat(chunks)));
}
