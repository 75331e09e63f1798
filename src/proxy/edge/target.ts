import { dialectFor } from '../../dialects/index.ts';
import type { Dialect } from '../../dialects/types.ts';

/** A request's URL, canonicalised once, so that the path we classify is the path we forward. */
export interface Target {
  readonly path: string;
  /** The query as it arrived, with its `?`, or empty. */
  readonly query: string;
  /** The path as the most lenient server would read it. */
  readonly route: string;
  /** Set where a POST to this path generates text. */
  readonly dialect: Dialect | undefined;
}

const PLAIN_PATH = /^(?:\/[\w-]+)+$/;
const UNRESERVED = /^[\w.~-]$/;

export function isModelList(route: string): boolean {
  return /^(?:(?:\/api)?\/v1)?\/models$|^\/api\/tags$/.test(route);
}

export function isEmbedding(route: string): boolean {
  return /\/(?:embeddings?|api\/embed)$|:(?:embedcontent|batchembedcontents)$/.test(route);
}

/** Undefined for a URL that no server could read. */
export function readTarget(url: string): Target | undefined {
  const [, rawPath = '', query = ''] = /^(?:https?:\/\/[^/?#]*)?([^?#]*)(\?[^#]*)?/i.exec(url) ?? [];
  if (PLAIN_PATH.test(rawPath)) {
    const route = rawPath.toLowerCase();
    return { path: rawPath, query, route, dialect: dialectFor(route) };
  }
  if (!/^(?:[/\\]|$)/.test(rawPath)) return undefined;

  const path = resolve(rawPath.replace(/%[\da-f]{2}/gi, decodeUnreserved));
  const decoded = decode(path);
  if (decoded === undefined) return undefined;
  const lenient = resolve(decoded.replace(/;[^/\\]*/g, '')).replace(/(.)\/$/, '$1');
  const route = lenient.toLowerCase();
  const dialect = dialectFor(route);
  // Forward these routes in their canonical spelling. A server might redirect another spelling, which would count the
  // request twice, or might read it as a different route, which must not get the upstream's key.
  const isRespelled = dialect || isModelList(route) || isEmbedding(route);
  return { path: isRespelled ? encodePath(lenient) : path, query, route, dialect };
}

/** Normalises backslashes, doubled slashes and dot segments. A trailing slash is kept. */
function resolve(path: string): string {
  const segments: string[] = [];
  for (const segment of path.split(/[/\\]/)) {
    if (segment === '..') segments.pop();
    else if (segment !== '.' && segment !== '') segments.push(segment);
  }
  const isFolder = segments.length > 0 && /[/\\]$/.test(path);
  return `/${segments.join('/')}${isFolder ? '/' : ''}`;
}

function decodeUnreserved(sequence: string): string {
  const character = String.fromCharCode(Number.parseInt(sequence.slice(1), 16));
  return UNRESERVED.test(character) ? character : sequence;
}

function decode(path: string): string | undefined {
  try {
    return decodeURIComponent(path);
  } catch {
    return undefined;
  }
}

function encodePath(path: string): string {
  return encodeURI(path).replace(/[?#]/g, encodeURIComponent);
}

/** The methods that never make a model generate anything. */
export const READS_ONLY: ReadonlySet<string | undefined> = new Set(['GET', 'HEAD', 'OPTIONS', 'DELETE']);
