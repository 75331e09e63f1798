import { hostname, networkInterfaces } from 'node:os';
import { isLoopback, isUnspecified, withoutBrackets } from '../../base/addresses.ts';

/**
 * Whether Hermes's model requests pass this proxy, which the plugin reached as `ownHost`. A wrong yes leaves them
 * ungoverned, and a wrong no counts them twice.
 */
export function leadsHere(baseUrl: string, ownHost: string, listedNames: readonly string[]): boolean {
  const [url, own] = [URL.parse(baseUrl), URL.parse(`http://${ownHost}`)];
  if (!url || !own) return false;
  const isListed = listedNames.includes(url.hostname);
  // On another port of that name is likely the model server itself, unless it is the usual port of a TLS front.
  if (url.port !== own.port) return isListed && url.port === '';
  return isListed || url.hostname === own.hostname || isThisMachine(withoutBrackets(url.hostname));
}

function isThisMachine(host: string): boolean {
  if (isLoopback(host) || isUnspecified(host) || host === hostname().toLowerCase()) return true;
  return Object.values(networkInterfaces()).some((addresses) => addresses?.some(({ address }) => address === host));
}
