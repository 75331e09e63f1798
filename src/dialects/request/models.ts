// Every place where a request can name a model.
import { unescape as unescapePath } from 'node:querystring';
import { foldKey, isObject } from '../../base/json.ts';
import type { RequestUrl } from '../types.ts';
import type { Body } from './body.ts';

/** URL paths that name a model. In each pattern, the capture group is the name. */
const AZURE_PATH = /(?<=\/openai\/deployments\/)([^/]+)(?=\/)/i;
const NAMING_PATHS = [
  AZURE_PATH,
  // Gemini and Vertex AI.
  /(?<=\/models\/)(.+)(?=:[a-z]+$)/i,
  /(?<=\/)((?:tunedModels|endpoints)\/[^/]+)(?=:[a-z]+$)/i,
  // Bedrock.
  /(?<=\/model\/)(.+)(?=\/(?:invoke|converse)[a-z-]*\/?$)/i,
  // OpenAI's first routes, which LiteLLM still serves.
  /(?<=\/engines\/)(.+?)(?=\/(?:chat\/completions|completions|embeddings)$)/i,
];

/** Keys under which every string is a model's name, such as OpenRouter's `models` and LiteLLM's `fallbacks`. */
const NAMES = [
  'models',
  'fallbacks',
  'context_window_fallbacks',
  'content_policy_fallbacks',
  'draft_model',
  'analysis_models',
];
/** Keys that may have model names deeper inside, as in a tool that uses its own model, or a batch of requests. */
const HOLDERS = [
  'tools',
  'plugins',
  'parameters',
  'moderation',
  'extra_body',
  'providerOptions',
  'gateway',
  'batch',
  'inputConfig',
  'input_config',
  'requests',
  'request',
  'params',
];
const NAME_KEYS = new Set(['model', ...NAMES]);
const HOLDER_KEYS = new Set(HOLDERS.map(foldKey));
/**
 * A quick test that avoids parsing most tool lists. A schema's `"model": {…}` does not match, but an escaped letter
 * does.
 */
const MAY_NAME = /(?:model|fallback)[^"]{0,6}"\s*:\s*["[]|\\u00[4-7]/i;
/** A placeholder for the names in a member that is too large to parse. Only `*` in an allow list matches it. */
const UNREAD = '(too large to read)';

/** The model that the path names, or an empty string. */
export function modelInPath(path: string): string {
  const name = NAMING_PATHS.find((pattern) => pattern.test(path))?.exec(path)?.[1] ?? '';
  return name.includes('%') ? unescapePath(name) : name;
}

export function pathWithModel(path: string, model: string): string {
  const pattern = NAMING_PATHS.find((each) => each.test(path));
  return pattern ? path.replace(pattern, () => model.split('/').map(encodeURIComponent).join('/')) : path;
}

/** The models that one request names. A model in the URL takes precedence over the body's. */
export class NamedModels {
  /** The main model, or an empty string if the request names none. */
  readonly first: string;
  /** The name by which the request's upstream is chosen. */
  readonly routingModel: string;
  readonly #inBody: string;
  readonly #query: string;
  readonly #body: Body;
  readonly #keys: readonly string[];
  #others: readonly string[] | undefined;

  constructor({ path, query }: RequestUrl, body: Body, chosenModel?: string) {
    const named = body.string('model') ?? '';
    const inBody = chosenModel ?? named;
    const inPath = modelInPath(path);
    // Azure serves the deployment in the path, whatever the body says. But upstreams list models, not deployments.
    const isAzure = AZURE_PATH.test(path);
    this.#inBody = isAzure ? '' : inBody;
    this.first = inPath || inBody;
    this.routingModel = isAzure ? inBody : this.first;
    this.#query = query;
    this.#body = body;
    // The keys are looked up here, so that a duplicate is found before the request is admitted.
    this.#keys = [...NAMES, ...HOLDERS].filter((key) => body.has(key));
  }

  get others(): readonly string[] {
    if (this.#others) return this.#others;
    // LiteLLM sends a request for `a,b` to both, and takes `?model=` before the body's.
    const names = [
      ...this.#inBody.split(','),
      ...new URLSearchParams(this.#query).getAll('model'),
      ...this.#keys.flatMap((key) => this.#namesUnder(key)),
    ];
    this.#others = [...new Set(names.map((name) => name.trim()))].filter((name) => name && name !== this.first);
    return this.#others;
  }

  #namesUnder(key: string): string[] {
    const isName = NAME_KEYS.has(key);
    if (!isName && !this.#body.matches(key, MAY_NAME)) return [];
    const value = this.#body.whole(key);
    return value === undefined ? [UNREAD] : namesIn(value, isName);
  }
}

function namesIn(value: unknown, isName: boolean): string[] {
  if (typeof value === 'string') return isName ? [value] : [];
  if (Array.isArray(value)) return value.flatMap((item) => namesIn(item, isName));
  if (!isObject(value)) return [];
  const members = Object.entries(value).map(([key, member]) => [foldKey(key), member] as const);
  // A fallback is `{model: "b", …}`, or LiteLLM's `{"a": ["b"]}`.
  const isTable = isName && !members.some(([key]) => key === 'model');
  return members.flatMap(([key, member]) => {
    if (isTable || NAME_KEYS.has(key)) return namesIn(member, true);
    return HOLDER_KEYS.has(key) ? namesIn(member, false) : [];
  });
}
