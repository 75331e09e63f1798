import { onTestFinished } from 'vitest';
import { createLogger } from '../../src/base/log.ts';
import { start } from '../../src/server/start.ts';
import type { Ledger } from '../../src/store/ledger.ts';
import { decisionPage, requestPage } from '../../src/store/sql/read-history.ts';
import { scratchHome } from './cli.ts';

/** A logger, and the lines that it has written. */
export async function createTestLog() {
  const logs: Record<string, unknown>[] = [];
  return { logs, log: await createLogger({ destination: { write: (line) => void logs.push(JSON.parse(line)) } }) };
}

/** What a ledger holds so far. A request's row is written after its reply has gone, so poll these. */
export function rowsIn(ledger: () => Ledger) {
  return {
    requests: () => ledger().query((store) => requestPage(store, { limit: 1000 })),
    decisions: () => ledger().query((store) => decisionPage(store, { limit: 1000 })),
  };
}

interface ProxyOptions {
  home?: string;
  env?: Record<string, string>;
  /** Is given the function that closes the proxy. By default, that is called when the test ends. */
  atEnd?: (close: () => Promise<void>) => void;
}

/** The real proxy in this process, on a spare port and a scratch home. `config` has the file's shape. */
export async function startTestProxy(
  config: Record<string, unknown>,
  { home = scratchHome(), env = {}, atEnd = onTestFinished }: ProxyOptions = {},
) {
  const { log, logs } = await createTestLog();
  const proxy = await start({ config: { port: 0, ...config }, env: { UHAA_HOME: home, ...env } }, log);
  atEnd(proxy.close);

  return {
    ...proxy,
    home,
    logs,
    post: (path: string, body: unknown, headers: Record<string, string> = {}, init: RequestInit = {}) =>
      fetch(proxy.url + path, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...headers },
        body: typeof body === 'string' || body instanceof Buffer ? body : JSON.stringify(body),
        ...init,
      }),
    ...rowsIn(() => proxy.services.ledger),
  };
}

export type TestProxy = Awaited<ReturnType<typeof startTestProxy>>;
