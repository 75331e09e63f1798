// Parsers for addresses as people type them. Each returns the canonical form, or undefined if the text is invalid.
import { isIP, isIPv6 } from 'node:net';

const HOST_NAME = /^[\w*-]+(\.[\w*-]+)*$/;

function parseUrl(text: string): URL | undefined {
  return !/\s/.test(text) && URL.canParse(text) ? new URL(text) : undefined;
}

/** Adds a missing scheme. Public hosts on a usual port get https, so that a key is not sent unencrypted by accident. */
function withScheme(text: string): string {
  if (/^([a-z][\w+.-]*:\/|https?[:/])/i.test(text)) return text;
  const [, host = '', port] = /^([^/:]*)(?::(\d+))?/.exec(text) ?? [];
  const nearby = !host.includes('.') || isIP(host) !== 0 || /\.(local|localhost|internal|lan)$/i.test(host);
  return `${port === '443' || (port === '8443' && !nearby) || (port === undefined && !nearby) ? 'https' : 'http'}://${text}`;
}

function httpUrl(text: string): URL | undefined {
  // `URL` would read a port typed alone as an IPv4 address.
  if (/^\d+$/.test(text)) return undefined;
  const spelled = withScheme(text);
  const url = /^https?:\/\/[^/]/i.test(spelled) ? parseUrl(spelled) : undefined;
  return url && !url.username && !url.password ? url : undefined;
}

/** Rejects a URL with credentials or a query, so that the result is safe to log. */
function serverUrl(text: string): { origin: string; path: string } | undefined {
  const url = httpUrl(text);
  return url && !url.search && !url.hash ? { origin: url.origin, path: url.pathname.replace(/\/+$/, '') } : undefined;
}

export function readUpstreamUrl(text: string): string | undefined {
  const url = serverUrl(text);
  // Providers' documentation shows the endpoint more often than the base.
  return url && url.origin + url.path.replace(/\/chat\/completions$/, '');
}

export function readMcpUrl(text: string): string | undefined {
  const url = serverUrl(text);
  return url && `${url.origin}${url.path || '/mcp'}/`;
}

export function readWebhookUrl(text: string): string | undefined {
  return httpUrl(text)?.href;
}

/**
 * Only the scheme is checked, because the driver accepts forms that `URL` does not, such as a socket path with no host.
 */
export function readPostgresUrl(text: string): string | undefined {
  return /^postgres(ql)?:\/\//i.test(text) ? text.replace(/^\w+/, (scheme) => scheme.toLowerCase()) : undefined;
}

export function readBindHost(text: string): string | undefined {
  const host = text.toLowerCase().replace(/^\[(.*)\]$/, '$1');
  return isIP(host) !== 0 || (HOST_NAME.test(host) && !/\*|^[\d.]+$/.test(host)) ? host : undefined;
}

/** Extracts the host name from a name, a `Host` header or a whole URL. */
export function readAllowedHost(text: string): string | undefined {
  const authority = isIPv6(text) ? `[${text}]` : text.replace(/^\w+:\/\//, '');
  const host = parseUrl(`http://${authority}`)?.hostname.replace(/\.$/, '');
  return host && (HOST_NAME.test(host) || host.startsWith('[')) ? host : undefined;
}

/**
 * Normalises an origin to what a browser would send. Any scheme is accepted, since extensions and apps have their own.
 */
export function readAllowedOrigin(text: string): string | undefined {
  if (text === '*' || text === 'null') return text;
  const origin = /^[a-z*][\w+.*-]*:\/\/[^/?#@\s]+(?=$|[/?#])/.exec(withScheme(text).toLowerCase())?.[0];
  return origin && (/^https?:/.test(origin) ? (parseUrl(origin)?.origin ?? origin) : origin);
}
