import { onTestFinished } from 'vitest';
import { startGoverned } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';
import { startUnitares } from '../support/unitares.ts';

/** A whole proxy that sends findings to a stand-in, and a way to run commands on its ledger. */
export async function governed(config, answer, settings = {}) {
  const unitares = await startUnitares();
  onTestFinished(() => unitares.stop());
  const all = { ...config, unitares: { url: unitares.url, deadline: '20s', findings: true, ...settings } };
  const { proxy, model } = await startGoverned(all, answer);
  const statuses = () => unitares.findings.map(({ status }) => status);
  return { unitares, proxy, model, all, statuses, run: (...args: string[]) => uhaa(args, { home: proxy.home }) };
}
