// What an untrusted upstream gets of a client's headers and query. Each gateway has its own names for keys and users,
// so these lists name what the model APIs need, and everything else is dropped.

import type { IncomingHttpHeaders } from 'node:http';

const NEEDED_HEADERS = new Set([
  'accept',
  'accept-encoding',
  'anthropic-beta',
  'anthropic-version',
  'content-encoding',
  'content-length',
  'content-range',
  'content-type',
  'openai-beta',
  'range',
  // Not `sec-websocket-protocol`, in which browsers send OpenAI's key.
  'sec-websocket-extensions',
  'sec-websocket-key',
  'sec-websocket-version',
  'user-agent',
  'via',
]);

const API_PARAMETERS = ['$alt', 'alt', 'api-version', 'beta', 'include', 'include[]', 'intent', 'model', 'stream'];
const PAGING_PARAMETERS = ['after', 'after_id', 'before', 'before_id', 'limit', 'order', 'pageSize', 'pageToken'];
const NEEDED_PARAMETERS = new Set([...API_PARAMETERS, ...PAGING_PARAMETERS]);

export function onlyNeededHeaders(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => NEEDED_HEADERS.has(name)));
}

/** Takes and returns a query with its leading `?`, or an empty string. */
export function onlyNeededParameters(query: string): string {
  const needed = [...new URLSearchParams(query)].filter(([name]) => NEEDED_PARAMETERS.has(name));
  return needed.length > 0 ? `?${new URLSearchParams(needed)}` : '';
}
