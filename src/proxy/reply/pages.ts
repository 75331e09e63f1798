// A model server may serve web pages, as llama.cpp does. A script on the console's origin could read its sign-in.
// So such pages run only on a host name that never serves the console, and are sandboxed on every other.
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import { isLoopback } from '../../base/addresses.ts';

/** Browsers resolve every name under `localhost` to this machine. */
const PAGES_HOST = 'pages.localhost';
const POLICY = 'content-security-policy';

export function isPagesHost(host: string | undefined): boolean {
  return host === PAGES_HOST || host?.startsWith(`${PAGES_HOST}:`) === true;
}

/** Adds `sandbox` to the upstream's Content-Security-Policy, if it has one. A browser obeys both. */
export function sandbox(headers: OutgoingHttpHeaders): void {
  headers[POLICY] = headers[POLICY] ? `${headers[POLICY]}, sandbox` : 'sandbox';
}

/** Where a browser on this machine can run the page that it is opening. Undefined for any other request or reply. */
export function pageAddress(url: string, asked: IncomingHttpHeaders, reply: OutgoingHttpHeaders): string | undefined {
  if (asked['sec-fetch-dest'] !== 'document' || !/^text\/html/i.test(String(reply['content-type']))) return undefined;
  const address = URL.parse(`http://${asked.host}${url}`);
  if (!address || !isLoopback(address.hostname)) return undefined;
  address.hostname = PAGES_HOST;
  return address.href.slice('http:'.length);
}
