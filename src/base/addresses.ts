import { BlockList, isIP } from 'node:net';

const LOOPBACK = subnets('127.0.0.0/8', '::1/128');
const UNSPECIFIED = subnets('0.0.0.0/32', '::/128');
// Private, shared (as Tailscale uses) and link-local ranges.
const PRIVATE = subnets(
  '10.0.0.0/8',
  '172.16.0.0/12',
  '192.168.0.0/16',
  '100.64.0.0/10',
  '169.254.0.0/16',
  'fc00::/7',
  'fe80::/10',
);

export function withoutBrackets(host: string): string {
  return host.startsWith('[') ? host.slice(1, -1) : host;
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host.endsWith('.localhost') || isIn(LOOPBACK, host);
}

/** Whether the host is `0.0.0.0` or `::`. A server bound there listens on every address of this machine. */
export function isUnspecified(host: string): boolean {
  return isIn(UNSPECIFIED, host);
}

/** The address at which a client on this machine reaches a server that is bound to `host`. */
export function reachableHost(host: string): string {
  return isUnspecified(host) ? '127.0.0.1' : host;
}

/** Whether public DNS cannot answer for this name, which makes it safe from DNS rebinding by a web page. */
export function isLocalName(host: string): boolean {
  return !/[.:]/.test(host) || /\.(?:localhost|local|internal)$/.test(host);
}

export function isPrivate(host: string): boolean {
  return isLocalName(host) || isLoopback(host) || isUnspecified(host) || isIn(PRIVATE, host);
}

function isIn(list: BlockList, host: string): boolean {
  const address = withoutBrackets(host);
  const version = isIP(address);
  return version !== 0 && list.check(address, version === 4 ? 'ipv4' : 'ipv6');
}

function subnets(...ranges: string[]): BlockList {
  const list = new BlockList();
  for (const range of ranges) {
    const [address = '', prefix] = range.split('/');
    list.addSubnet(address, Number(prefix), isIP(address) === 4 ? 'ipv4' : 'ipv6');
  }
  return list;
}

/** The URL at which a client on this machine reaches a server that listens on this host and port. */
export function addressIn({ host, port }: { readonly host: string; readonly port: number }): string {
  const reachable = reachableHost(host);
  return `http://${reachable.includes(':') ? `[${reachable}]` : reachable}:${port}`;
}
