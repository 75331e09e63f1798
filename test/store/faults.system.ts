import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { describe, expect, it, onTestFinished } from 'vitest';
import { ledgerFile } from '../../src/store/home.ts';
import { openStore } from '../../src/store/open.ts';
import { fleetSummary } from '../../src/store/sql/read-fleet.ts';
import { scratchHome, uhaa } from '../support/cli.ts';
import { decision, ledgerAt, newHome, openedLedger, request, session, storeAt, write } from './fixtures.ts';
import { countedOnce, spawnWriter } from './process.contract.ts';

function connectTo(home: string) {
  const db = new Database(ledgerFile(home));
  onTestFinished(() => void db.close());
  return db;
}

/** A closed ledger with some rows, all in the main file. */
async function filledHome() {
  const home = newHome();
  await spawnWriter({ home }, 900).exited;
  return home;
}

function spoil(home: string, change: (bytes: Buffer) => Buffer) {
  writeFileSync(ledgerFile(home), change(readFileSync(ledgerFile(home))));
}

function withVersion(version: number) {
  return (bytes: Buffer) => bytes.fill(version, 63, 64);
}

describe('a file that is not a sound ledger of this format', () => {
  it.each<[string, (bytes: Buffer) => Buffer, RegExp]>([
    ['text', () => Buffer.from('my notes\n'.repeat(500)), /damaged.*Move it away/],
    ['cut short', (bytes) => bytes.subarray(0, bytes.length / 2), /damaged/],
    ['damaged inside', (bytes) => bytes.fill(0xff, bytes.length - 9000), /damaged/],
    ["another program's", (bytes) => bytes.fill(0, 60, 72), /another program's/],
    ['newer', withVersion(99), /format 99.*Upgrade/],
  ])('is reported and left as it is: %s', async (_kind, change, message) => {
    const home = await filledHome();
    spoil(home, change);
    const before = readFileSync(ledgerFile(home));

    const ledger = ledgerAt({ home });
    ledger.noteSession(session('b'));
    ledger.noteRequest(request('b'));
    await expect
      .poll(() => ledger.health())
      .toMatchObject({ state: 'unavailable', detail: expect.stringMatching(message) });
    expect(ledger.logged.join()).toMatch(message);
    expect(await ledger.session('a')).toBeUndefined();
    await expect(openStore({ home })).rejects.toThrow(message);
    await ledger.close(100);
    expect(readFileSync(ledgerFile(home)).equals(before)).toBe(true);
  });

  it('is replaced by a new ledger once it has been moved away', async () => {
    const home = newHome();
    mkdirSync(home);
    writeFileSync(ledgerFile(home), 'not a database'.repeat(100));
    const ledger = ledgerAt({ home });
    ledger.noteSession(session('a'));
    await expect.poll(() => ledger.health().state).toBe('unavailable');
    rmSync(ledgerFile(home));
    await expect.poll(() => ledger.session('a'), { timeout: 20_000 }).toMatchObject({ id: 'a' });
  });

  it('is no longer written to once a newer process has migrated it', async () => {
    const home = newHome();
    const ledger = await openedLedger({ home });
    const db = connectTo(home);
    db.exec('PRAGMA busy_timeout = 5000; PRAGMA user_version = 99');
    ledger.noteSession(session('a'));
    ledger.noteDecision(decision('a'));
    await expect.poll(() => ledger.health().detail).toMatch(/format 99/);
    expect(db.prepare('SELECT id FROM uhaa_sessions').all()).toEqual([]);
  });
});

describe('a ledger in trouble', () => {
  it('goes on reading while another program holds the lock, and writes afterwards', async () => {
    const home = newHome();
    const store = await storeAt({ home });
    await write(store, { sessions: [session('a')] });
    const ledger = await openedLedger({ home });
    const db = connectTo(home);
    db.exec('BEGIN IMMEDIATE');

    ledger.noteRequest(request('a'));
    await expect
      .poll(() => ledger.health())
      .toMatchObject({ state: 'unavailable', detail: expect.stringMatching(/locked/) });
    await expect.poll(() => ledger.session('a')).toMatchObject({ totals: { requests: 0 } });
    db.exec('ROLLBACK');
    await expect.poll(() => ledger.health()).toEqual({ state: 'ok', detail: null, queued: 0, dropped: 0 });
    expect(await countedOnce(store)).toBe(1);
  });

  it('stays whole when the file can grow no more', async () => {
    const home = newHome();
    const writer = spawnWriter({ home }, 1e9, ['sh', '-c', 'ulimit -f 2000 && exec "$@"', 'sh']);
    await expect.poll(() => writer.output.stderr, { timeout: 25_000 }).toMatch(/cannot be written.*free space/);
    expect(writer.child.exitCode).toBeNull();
    writer.child.kill('SIGKILL');
    await writer.exited;
    expect(await countedOnce(await storeAt({ home }))).toBeGreaterThanOrEqual(writer.stored());
  });

  it('makes a new file when its home is deleted', async () => {
    const home = newHome();
    const ledger = await openedLedger({ home });
    rmSync(home, { recursive: true });
    ledger.noteSession(session('a'));
    await expect.poll(() => ledger.health().queued).toBe(0);
    expect(await (await storeAt({ home })).session('a')).toMatchObject({ id: 'a' });
  });

  it('drops requests but no stop when the queue overflows, and counts them', async () => {
    const home = newHome();
    writeFileSync(home, 'a file where the folder should be');
    const ledger = ledgerAt({ home });
    await expect.poll(() => ledger.health().detail).toMatch(/Set UHAA_HOME/);
    expect(ledger.digestKey).toMatch(/^[0-9a-f]{64}$/);

    for (let n = 0; n < 60_000; n++) {
      ledger.noteSession(session(`s${n}`));
      ledger.noteRequest(request(`s${n}`));
      if (n < 10_000) ledger.noteDecision(decision(`s${n}`, { effect: 'refused' }));
      if (n === 51_000) ledger.noteDecision(decision(`s${n}`));
    }
    expect(ledger.health().dropped).toBe(10_001);
    expect(ledger.health().queued).toBeLessThanOrEqual(112_000);
    await expect.poll(() => ledger.logged.join()).toMatch(/drop records: 10001/);

    rmSync(home);
    await ledger.close(25_000);
    expect(await fleetSummary(await storeAt({ home }))).toMatchObject({ requests: 50_000, stopped: 1 });
  });
});

describe('the home', () => {
  it('is private, with all that is in it', async () => {
    const home = newHome();
    const ledger = ledgerAt({ home });
    ledger.noteSession(session('a'));
    await ledger.noteDecision(decision('a'));
    const modes = readdirSync(home).map((name) => [name, statSync(join(home, name)).mode & 0o777]);
    expect(Object.fromEntries(modes)).toEqual({
      'last-stops': 0o700,
      'digest.key': 0o600,
      'ledger.db': 0o600,
      'ledger.db-shm': 0o600,
      'ledger.db-wal': 0o600,
    });
    expect(statSync(home).mode & 0o777).toBe(0o700);
  });

  it('gives one digest key to its processes, and another home another', () => {
    const home = newHome();
    const { digestKey } = ledgerAt({ home });
    expect(ledgerAt({ home }).digestKey).toBe(digestKey);
    expect(ledgerAt({ home: newHome() }).digestKey).not.toBe(digestKey);
  });
});

it('a machine for which libsql has no build is told so, and offered PostgreSQL', async () => {
  const preload = join(scratchHome(), 'arm.cjs');
  writeFileSync(
    preload,
    "Object.defineProperty(process, 'arch', { value: 'arm64' === process.arch ? 'x64' : 'arm64' });",
  );
  const { code, stderr } = await uhaa(['keys', 'add', 'someone'], { env: { NODE_OPTIONS: `--require "${preload}"` } });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/libsql.*has no build.*PostgreSQL/)]);
  expect(stderr).not.toContain('permissions');
});
