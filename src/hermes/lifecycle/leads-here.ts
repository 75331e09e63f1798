import { hostname, networkInterfaces } from 'node:os';
import { isLoopback, isUnspecified, withoutBrackets } from '../../base/addresses.ts';

/**
 * Whether Hermes sends its model requests through this proxy, which the plugin reached as `ownHost`. A false positive
 * leaves the requests ungoverned, and a false negative counts them twice.
 */
export function leadsHere(baseUrl: string, ownHost: string, listedNames: readonly string[]): boolean {
  const [url, own] = [URL.parse(baseUrl), URL.parse(`http://${ownHost}`)];
  if (!url || !own) return false;
  const isListed = listedNames.includes(url.hostname);
  // Another port on the same host is probably the model server, unless it is the default port of a TLS terminator.
  if (url.port !== own.port) return isListed && url.port === '';
  return isListed || url.hostname === own.hostname || isThisMachine(withoutBrackets(url.hostname));
}

function isThisMachine(host: string): boolean {
  if (isLoopback(host) || isUnspecified(host) || host === hostname().toLowerCase()) return true;
  return Object.values(networkInterfaces()).some((addresses) => addresses?.some(({ address }) => address === host));
}
