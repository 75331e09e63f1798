import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { answering } from '../support/agent.ts';
import { MAIN, spawnUhaa, uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { answerOf, bearer } from '../team/support.ts';

interface Place {
  readonly home: string;
  readonly store?: string;
}

/** Makes the store refuse writes, and returns the function that ends this. */
type Lock = () => Promise<() => unknown>;

async function programsAt({ home, store }: Place, name = 'config.yaml') {
  const model = await startModelServer(answering(() => ({})));
  const config = join(home, name);
  writeFileSync(config, JSON.stringify({ port: 0, store, upstream: model.url }));
  return (main: string) => ({
    async json(...args: string[]) {
      const { code, stdout, stderr } = await uhaa([...args, '--json', '--config', config], { main, home });
      expect(code, stderr).toBe(0);
      return JSON.parse(stdout);
    },
    async serve() {
      const proxy = spawnUhaa(['--config', config], { main, home });
      const [url] = await proxy.waitFor(/http:\/\/127\.0\.0\.1:\d+/);
      const ask = (key: string, session = 'new') => answerOf(url, { ...bearer(key), 'x-uhaa-session': session });
      return { ask, stop: () => proxy.stop() };
    },
  });
}

/** The release stores keys, an emergency stop and kills, and some orders reach only its controls file. */
export async function expectControlsToHold(releasedMain: string, place: Place, lock: Lock) {
  const programAt = await programsAt(place);
  const [released, today] = [programAt(releasedMain), programAt(MAIN)];
  const keys: Record<string, string> = {};
  for (const name of ['ann', 'halted', 'revoked', 'late']) keys[name] = (await released.json('keys', 'add', name)).key;
  const old = await released.serve();
  for (const session of ['killed', 'killed-late', 'resumed']) expect(await old.ask(keys.ann, session)).toBe(200);
  await old.stop();
  await released.json('keys', 'revoke', 'revoked');
  await released.json('kill', '--client', 'halted');
  for (const session of ['killed', 'resumed']) await released.json('kill', session, '--reason', 'enough');
  await released.json('resume', 'resumed');
  const unlock = await lock();
  const late = await Promise.all([
    released.json('kill', 'killed-late', '--reason', 'enough'),
    released.json('keys', 'revoke', 'late'),
  ]);
  expect(late.map(({ unstored }) => typeof unstored)).toEqual(['string', 'string']);
  await unlock();

  const proxy = await today.serve();
  const byKey = await Promise.all(['', ...Object.values(keys)].map((key) => proxy.ask(key)));
  expect(byKey).toEqual([401, 200, 'manual_kill', 401, 401]);
  const bySession = () => Promise.all(['killed', 'killed-late', 'resumed'].map((name) => proxy.ask(keys.ann, name)));
  expect(await bySession()).toEqual(['manual_kill', 'manual_kill', 200]);

  await today.json('resume', '--client', 'halted');
  for (const session of ['killed', 'killed-late']) await today.json('resume', session);
  await proxy.stop();
  const again = await today.serve();
  const answers = [again.ask(keys.halted), again.ask(keys.ann, 'killed'), again.ask(keys.ann, 'killed-late')];
  expect(await Promise.all(answers), 'the old orders are not imported twice').toEqual([200, 200, 200]);
  expect(existsSync(join(place.home, 'controls.jsonl'))).toBe(false);
  await again.stop();
}

/** The release kept one controls file for all the users of a database. */
export async function expectStoresToStayApart(releasedMain: string, home: string, stores: readonly string[]) {
  const staging = await programsAt({ home, store: stores[0] }, 'staging.yaml');
  const production = await programsAt({ home, store: stores[1] }, 'production.yaml');
  const { key: oldKey } = await staging(releasedMain).json('keys', 'add', 'old');
  await staging(releasedMain).json('kill', '--all');

  const { key: ownKey } = await production(MAIN).json('keys', 'add', 'own');
  const { key: newKey } = await staging(MAIN).json('keys', 'add', 'new');
  const proxy = await production(MAIN).serve();
  expect(await Promise.all([ownKey, oldKey, newKey].map((key) => proxy.ask(key)))).toEqual([200, 401, 401]);
  await proxy.stop();
  expect(await staging(MAIN).json('keys', 'list')).toMatchObject([{ name: 'new' }, { name: 'old' }]);
}
