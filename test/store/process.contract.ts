import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';
import type { StoreSettings } from '../../src/store/home.ts';
import { requestPage } from '../../src/store/sql/read-history.ts';
import type { Store } from '../../src/store/store.ts';
import { chartedRequests, DAY, type NewPlace, request, session, storeAt } from './fixtures.ts';

/** `prefix` is a command that runs the process, such as a shell that limits it. */
export function spawnWriter(place: StoreSettings, total: number, prefix: string[] = []) {
  const job = { settings: { ...place, retentionMs: DAY }, session: session('a'), request: request('a'), total };
  const script = fileURLToPath(new URL('writer-process.mjs', import.meta.url));
  const [command, ...args] = [...prefix, process.execPath, script, JSON.stringify(job)];
  const child = spawn(command, args);
  onTestFinished(() => void child.kill('SIGKILL'));
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].on('data', (text) => {
      output[name] += text;
    });
  }
  return { child, output, exited: once(child, 'close'), stored: () => Number(output.stdout.trim().split('\n').at(-1)) };
}

/** The number of request rows, which every sum must agree with. */
export async function countedOnce(store: Store) {
  const rows = (await requestPage(store, { limit: 1e6 })).length;
  expect((await store.session('a'))?.totals.requests).toBe(rows);
  expect(await chartedRequests(store)).toBe(rows);
  return rows;
}

export function processContract(newPlace: NewPlace) {
  describe('real processes', () => {
    it('store each request once when two start together and write at once', async () => {
      const place = await newPlace();
      const writers = [spawnWriter(place, 2500), spawnWriter(place, 2500)];
      for (const { exited } of writers) expect(await exited).toEqual([0, null]);
      expect(await countedOnce(await storeAt(place))).toBe(5000);
    });

    it('leave a whole ledger behind after kill -9', async () => {
      const place = await newPlace();
      const writer = spawnWriter(place, 1e9);
      await expect.poll(writer.stored, { timeout: 25_000 }).toBeGreaterThanOrEqual(2000);
      writer.child.kill('SIGKILL');
      await writer.exited;
      const next = spawnWriter(place, 1);
      await next.exited;
      expect(await countedOnce(await storeAt(place))).toBeGreaterThan(writer.stored());
    });
  });
}
