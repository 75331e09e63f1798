import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createLogger } from '../base/log.ts';
import { type StartedServer, start } from '../server/start.ts';
import { MODEL } from './cast.ts';
import { startScriptedModel } from './model.ts';

export const BUDGET_USD = 2;

/** Starts the real proxy in front of a scripted model. It reads none of the user's settings, and leaves no files behind. */
export async function setStage(): Promise<{ proxy: StartedServer; close(): Promise<void> }> {
  const home = await mkdtemp(join(tmpdir(), 'uhaa-demo-'));
  const model = await startScriptedModel();
  const config = {
    port: 0,
    upstream: model.url,
    mode: 'enforce',
    policy: { budget: { usd: BUDGET_USD } },
    prices: { [MODEL]: { input: 3, output: 15 } },
  };
  const proxy = await start({ config, env: { UHAA_HOME: home } }, await createLogger({ level: 'silent' }));
  return {
    proxy,
    async close() {
      await proxy.close();
      await model.close();
      await rm(home, { recursive: true, force: true });
    },
  };
}
