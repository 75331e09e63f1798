// Requests that look like generation, on routes that no dialect reads.
import { bareRequest, type RequestFacts } from '../policy/facts.ts';
import { Body } from './request/body.ts';
import { endUserIn } from './request/end-user.ts';
import { modelInPath, NamedModels } from './request/models.ts';
import { estimateInput } from './request/request.ts';
import type { RequestUrl } from './types.ts';

/**
 * Routes that generate text, such as batches, Bedrock and Codex's web search, but whose bodies have no common shape.
 */
const GENERATING_ROUTE =
  /\/batches$|\/alpha\/search$|:batchgeneratecontent$|\/threads\/(?:[^/]+\/)?runs(?:\/[^/]+\/submit_tool_outputs)?$|\/(?:invoke|converse|generate|predictions|interactions)[a-z_-]*$/;
/** These manage a model, or only tokenise, count, rate, index or store a prompt. */
const QUIET_ROUTE =
  /(?:\/(?:api\/(?:show|create|pull|push|copy|blobs\/.*)|(?:de)?tokenize|apply-template|(?:completions|messages|responses)\/(?:de)?render|embed\w*|moderations|classify|score|pooling|rerank(?:ing)?|cachedcontents|assistants)|[/:](?:count|input|compute)[_-]?tokens(?::rawpredict)?)$/;
/** Routes that fetch a reply which was generated in the background. */
const FETCHING_ROUTE = /\/(?:responses|interactions)\/([^/]+)$|\/batches\/[^/]+\/results$/i;
const PROMPT_KEYS = ['messages', 'prompt', 'inputs', 'text_input'];
/** These keys count as a prompt only if the request also names a model. */
const TEXT_KEYS = ['input', 'contents', 'instances', 'message', 'query', 'text'];
const LONGEST_ROUTE_NAME = 80;

export function isQuietRoute(route: string): boolean {
  return QUIET_ROUTE.test(route);
}

/** The facts of a POST that looks like generation: by its route, by having a prompt, or by being too large to tell. */
export function readUnknownPost(url: RequestUrl, route: string, text: Buffer): RequestFacts | undefined {
  const body = new Body(text);
  const models = new NamedModels(url, body);
  const messageCount = body.list('messages').count;
  const namesModel = models.first !== '' || models.others.length > 0 || body.has('model');
  const isPrompted = [...PROMPT_KEYS, ...(namesModel ? TEXT_KEYS : [])].some((key) => body.has(key));
  if (!isPrompted && !body.outline.isFull && !GENERATING_ROUTE.test(route)) return undefined;
  return {
    ...bareRequest(models.first, messageCount),
    previousReplyId: body.string('previous_response_id'),
    endUser: endUserIn(body),
    flaw: body.flaw,
    inputEstimate: estimateInput(body),
    otherModels: () => models.others,
  };
}

/** Undefined unless the GET fetches a reply, such as a `background` one. It belongs to that reply's session. */
export function readUnknownGet({ path }: RequestUrl): RequestFacts | undefined {
  const fetching = FETCHING_ROUTE.exec(path);
  return fetching ? { ...bareRequest('', 0), generates: false, previousReplyId: fetching[1] } : undefined;
}

/** A route's name, such as `GET /v1/responses/*`. Parts that may be an id, a model or a secret are replaced by `*`. */
export function routeName(method: string, route: string): string {
  const model = modelInPath(route);
  const parts = (model ? route.replace(model, '*') : route).split(/(?=[/:])/);
  const plain = parts.map((part) => (/^.(?:v\d[a-z\d]{0,8}|[a-z_-]{0,28})$/.test(part) ? part : `${part[0]}*`));
  return `${method} ${plain.join('')}`.slice(0, LONGEST_ROUTE_NAME);
}
