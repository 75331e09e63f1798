import { lookup } from 'node:dns/promises';
import type { AddressInfo, Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { isLoopback, isUnspecified, reachableHost } from '../base/addresses.ts';
import { describeError, errorCode, UsageError, UserError } from '../base/errors.ts';
import type { UpstreamSettings } from '../config/settings.ts';
import type { GuardPlace } from '../guard/types.ts';
import { BodyReader } from '../proxy/body/body.ts';
import type { Listener, ReplyWitness } from '../proxy/exchange.ts';
import { createDispatcher } from '../proxy/upstream/dispatcher.ts';
import { newViaMark } from '../proxy/upstream/headers.ts';
import { createUpstreams, type Upstream } from '../proxy/upstream/upstream.ts';
import { loadSdk } from '../unitares/transport/channel.ts';
import { createApp } from './app.ts';
import type { RunningServices } from './services.ts';

/** Options for one port, such as those that `uhaa run` opens. They override the settings. */
export interface ListenOptions {
  readonly host?: string;
  readonly port?: number;
  readonly upstreams?: readonly UpstreamSettings[];
  readonly sessionName?: string;
  readonly secret?: string | undefined;
  readonly place?: GuardPlace;
  readonly witness?: ReplyWitness;
}

export interface ListenerHandle {
  readonly url: string;
  /** True while a reply is open. */
  isBusy(): boolean;
  /** Stops accepting requests, waits for open ones until the deadline, and then closes the remaining connections. */
  close(deadlineMs: number): Promise<void>;
}

const DRAIN_POLL_MS = 20;

export async function listen(services: RunningServices, options: ListenOptions = {}): Promise<ListenerHandle> {
  const { settings, log } = services;
  const { host = settings.host, port = settings.port, upstreams: upstreamSettings = settings.upstreams } = options;
  const [first, ...others] = createUpstreams(upstreamSettings, settings, log);
  if (!first) throw new UsageError('there is no upstream; set UNITARES_PROXY_UPSTREAM');
  const listener: Listener = {
    services,
    upstreams: [first, ...others],
    upstreamSettings,
    dispatcher: createDispatcher(settings.limits.timeoutMs, settings.outboundProxy),
    bodies: new BodyReader(settings.limits.bodyBytes),
    via: newViaMark(),
    sessionName: options.sessionName,
    secret: options.secret,
    place: { uhaaHome: settings.home, configFile: settings.configFile, ...options.place },
    witness: options.witness,
  };
  await Promise.all(listener.upstreams.map((upstream) => refuseSelf(upstream, host, port)));
  // When enforcing, load the MCP SDK first, so that the first request does not wait for it. Otherwise it loads on
  // demand.
  const consulted = settings.mode === 'enforce' ? services.unitares : undefined;
  if (consulted) await loadSdk();

  let openReplies = 0;
  const onClose = (): void => void openReplies--;
  // Node's own list of connections leaves out those that became WebSockets.
  const sockets = new Set<Socket>();
  const app = createApp(listener, services.metrics, (response) => {
    openReplies++;
    response.on('close', onClose);
    const { socket } = response.req;
    if (!sockets.has(socket)) sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  await app.listen({ host, port }).catch((error: unknown) => {
    throw cannotListen(error, host, port);
  });
  void consulted?.connect();

  const shownHost = reachableHost(host);
  return {
    url: `http://${shownHost.includes(':') ? `[${shownHost}]` : shownHost}:${(app.server.address() as AddressInfo).port}`,
    isBusy: () => openReplies > 0,
    async close(deadlineMs) {
      // Node treats a connection as idle once its reply is written, though the client may still be reading it.
      app.server.closeIdleConnections = () => {};
      const closed = app.close();
      const deadline = Date.now() + deadlineMs;
      while (openReplies > 0 && Date.now() < deadline) await sleep(DRAIN_POLL_MS);
      if (openReplies > 0) log.warn(`shutting down, and cutting off ${openReplies} replies that did not end in time`);
      for (const socket of sockets) socket.destroy();
      app.server.closeAllConnections();
      await closed;
      await listener.dispatcher.destroy();
    },
  };
}

/** Throws at start-up if the upstream is this proxy's own address. The `Via` header catches indirect loops later. */
async function refuseSelf(upstream: Upstream, host: string, port: number): Promise<void> {
  if (upstream.port !== port) return;
  const addressesOf = async (name: string): Promise<string[]> =>
    (await lookup(name, { all: true }).catch(() => [])).map(({ address }) => address);
  const local = Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []);
  const bound = await addressesOf(host);
  const isOurs = (address: string): boolean =>
    isUnspecified(host)
      ? isLoopback(address) || isUnspecified(address) || local.includes(address)
      : bound.includes(address) || (isUnspecified(address) && isLoopback(host));
  if ((await addressesOf(upstream.hostname)).some(isOurs)) {
    throw new UsageError(
      `the upstream ${upstream.origin} is this proxy itself; point UNITARES_PROXY_UPSTREAM at the model server`,
    );
  }
}

function cannotListen(error: unknown, host: string, port: number): UserError {
  switch (errorCode(error)) {
    case 'EADDRINUSE':
      return new UserError(`port ${port} on ${host} is already in use; stop what holds it, or set UNITARES_PROXY_PORT`);
    case 'EACCES':
      return new UserError(`this user may not listen on port ${port}; set UNITARES_PROXY_PORT to 1024 or above`);
    default:
      return new UserError(
        `cannot listen on ${host} (${describeError(error)}); set UNITARES_PROXY_HOST to an address of this machine`,
      );
  }
}
