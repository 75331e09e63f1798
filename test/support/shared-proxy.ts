import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { answering } from './agent.ts';
import { type Script, startModelServer } from './model-server.ts';
import { startTestProxy } from './proxy.ts';

/**
 * Call this at the top of a test file. It returns a function that gives a proxy and its model server, which the
 * file's tests share if they ask for the same `config`. Each test sees only its own requests, rows and log lines.
 * Sessions do carry over, so a test that names one needs a name of its own.
 */
export function shareProxies() {
  const pairs = new Map<string, ReturnType<typeof startPair>>();
  const cleanUps: (() => unknown)[] = [];
  const atEnd = (cleanUp: () => unknown) => void cleanUps.unshift(cleanUp);
  afterAll(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });

  async function startPair(config: object) {
    const home = realpathSync(mkdtempSync(join(tmpdir(), 'uhaa-test-')));
    atEnd(() => rmSync(home, { recursive: true, force: true }));
    const model = await startModelServer(() => {}, atEnd);
    return { model, proxy: await startTestProxy({ upstream: model.url, ...config }, { home, atEnd }) };
  }

  return async (config: object = {}, script: Script = answering(() => ({}))) => {
    const key = JSON.stringify(config);
    if (!pairs.has(key)) pairs.set(key, startPair(config));
    const { model, proxy } = await pairs.get(key);
    await expect.poll(() => proxy.services.governor.openContexts).toBe(0);
    const [requests, decisions] = [await fromNowOn(proxy.requests), await fromNowOn(proxy.decisions)];
    model.script = script;
    model.received.length = 0;
    proxy.logs.length = 0;
    return { model, proxy: { ...proxy, requests, decisions } };
  };
}

async function fromNowOn<Row>(rows: () => Promise<Row[]>) {
  const { length } = await rows();
  return async () => (await rows()).slice(length);
}
