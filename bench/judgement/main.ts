// Sends recorded runs of real agents through the enforcing proxy, and counts which it stops. See docs/development.md.
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { Pool } from 'undici';
import { type Played, play, startModel } from './play.ts';
import { type Run, readRuns, tokensFrom } from './runs.ts';

const RUNS_AT_ONCE = 8;

/** The built package, on a thread of its own, with the default policy and none of the user's settings. */
const PROXY = `
  const { parentPort, workerData: { entry, options } } = require('node:worker_threads');
  import(entry).then(({ startProxy }) => startProxy(options)).then(({ url, close }) => {
    parentPort.once('message', () => close().then(() => process.exit())).postMessage(url);
  });`;

async function playAll(runs: readonly Run[]): Promise<Played[]> {
  const home = mkdtempSync(join(tmpdir(), 'uhaa-judgement-'));
  const model = await startModel(runs);
  const upstream = `http://127.0.0.1:${(model.address() as AddressInfo).port}`;
  const options = { port: 0, upstream, mode: 'enforce', env: { UHAA_HOME: home } };
  const entry = new URL('../../dist/index.js', import.meta.url).href;
  const proxy = new Worker(PROXY, { eval: true, workerData: { entry, options } });
  const [url] = await once(proxy, 'message');
  const pool = new Pool(url);

  const played: Played[] = [];
  const waiting = runs.entries();
  try {
    const lanes = Array.from({ length: RUNS_AT_ONCE }, async () => {
      for (const [number, run] of waiting) played[number] = await play(pool, run, number);
    });
    await Promise.all(lanes);
    return played;
  } finally {
    await pool.destroy();
    proxy.postMessage('close');
    await once(proxy, 'exit');
    model.close();
    rmSync(home, { recursive: true, force: true });
  }
}

function wasteSaved(stuck: readonly Played[]): number {
  let [waste, saved] = [0, 0];
  for (const { run, stoppedAt = Infinity } of stuck) {
    const from = run.label.from ?? 0;
    waste += tokensFrom(run, from);
    saved += tokensFrom(run, Math.max(from, stoppedAt));
  }
  return (100 * saved) / waste;
}

if (!process.env.UHAA_REFERENCE) throw new Error('Set UHAA_REFERENCE to the folder of reference material');
const played = await playAll(readRuns(join(process.env.UHAA_REFERENCE, 'runs')));

const stuck = played.filter(({ run }) => run.label.state === 'stuck');
const sound = played.filter(({ run: { label } }) => label.state === 'not stuck' && !('repeats_inside_reply' in label));
const successful = played.filter(({ run }) => run.outcome === 'success');
const stopped = (some: readonly Played[]) => some.filter(({ stoppedAt }) => stoppedAt !== undefined);
const withheld = successful.filter(({ hadCallWithheld }) => hadCallWithheld);

const figures = [
  { name: `Stuck runs stopped, of ${stuck.length}`, value: stopped(stuck).length, least: 36 },
  { name: 'Wasted tokens saved, %', value: wasteSaved(stuck), least: 95 },
  { name: `False stops, of ${sound.length}`, value: stopped(sound).length, most: 0 },
  { name: `Successful runs stopped, of ${successful.length}`, value: stopped(successful).length, most: 5 },
  { name: `Successful runs with a call withheld, of ${successful.length}`, value: withheld.length, most: 3 },
];
for (const { name, value, least, most } of figures) {
  const isMet = least === undefined ? value <= most : value >= least;
  const target = least === undefined ? `${most} at most` : `${least} or more`;
  console.log(
    `${name.padEnd(48)}${String(Number(value.toFixed(1))).padStart(5)}   ${target}${isMet ? '' : ': MISSED'}`,
  );
  if (!isMet) process.exitCode = 1;
}

const lists = {
  'Stuck, and not stopped': stuck.filter(({ stoppedAt }) => stoppedAt === undefined),
  'Stopped falsely': stopped(sound),
  'Successful, and stopped': stopped(successful),
  'Successful, with a call withheld': withheld,
};
for (const [title, some] of Object.entries(lists)) {
  console.log(`\n${title}:${some.map(({ run }) => `\n  ${run.id}`).join('') || ' none'}`);
}
