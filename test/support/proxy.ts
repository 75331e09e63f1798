import { onTestFinished } from 'vitest';
import { createLogger } from '../../src/base/log.ts';
import { start } from '../../src/server/start.ts';
import { decisionPage, requestPage } from '../../src/store/sql/read-history.ts';
import { scratchHome } from './cli.ts';

/** The real proxy in this process, on a spare port and a scratch home. `config` has the file's shape. */
export async function startTestProxy(
  config: Record<string, unknown>,
  { home = scratchHome(), env = {} }: { home?: string; env?: Record<string, string> } = {},
) {
  const logs: Record<string, unknown>[] = [];
  const log = await createLogger({ destination: { write: (line) => void logs.push(JSON.parse(line)) } });
  const proxy = await start({ config: { port: 0, ...config }, env: { UHAA_HOME: home, ...env } }, log);
  onTestFinished(proxy.close);
  const { ledger } = proxy.services;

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
    /** What the ledger holds so far. Writes are batched, so poll these. */
    requests: () => ledger.query((store) => requestPage(store, { limit: 1000 })),
    decisions: () => ledger.query((store) => decisionPage(store, { limit: 1000 })),
  };
}

export type TestProxy = Awaited<ReturnType<typeof startTestProxy>>;
