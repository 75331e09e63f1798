import { describe, expect, it } from 'vitest';
import { openStore } from '../../src/store/open.ts';
import { fleetSummary } from '../../src/store/sql/read-fleet.ts';
import { decisionPage } from '../../src/store/sql/read-history.ts';
import { claim, decision, ledgerAt, newHome, openedLedger, request, session, storeAt } from './fixtures.ts';
import { ledgerContract } from './ledger.contract.ts';
import { newPlace, run, server } from './postgres-place.ts';
import { processContract } from './process.contract.ts';
import { relayTo } from './relay.ts';
import { storeContract } from './store.contract.ts';

async function behindRelay() {
  const place = await newPlace();
  const relay = await relayTo(place.store);
  return { relay, store: await storeAt(place), ledger: await openedLedger({ ...place, store: relay.url }) };
}

storeContract(newPlace);
ledgerContract(newPlace);
processContract(newPlace);

describe('on PostgreSQL', () => {
  it("all replicas adopt the first one's digest key", async () => {
    const place = await newPlace();
    const first = await openedLedger(place);
    const second = ledgerAt({ ...place, home: newHome() });
    expect(second.digestKey).not.toBe(first.digestKey);
    await expect.poll(() => second.digestKey).toBe(first.digestKey);
    expect(second.shared).toBe(true);
  });

  it('rows wait while the database is down, and land once when it is back', async () => {
    const { relay, store, ledger } = await behindRelay();
    relay.set('down');
    ledger.noteSession(session('a'));
    ledger.noteRequest(request('a'));
    await expect.poll(() => ledger.health()).toMatchObject({ state: 'unavailable', queued: 2 });
    expect(await ledger.session('a')).toBeUndefined();
    expect(await ledger.lease(claim(1, 9))).toBeUndefined();
    await expect(ledger.query((own) => fleetSummary(own))).rejects.toThrow(/cannot be used/);

    const heard: string[] = [];
    ledger.onChange((ids) => heard.push(...ids));
    await store.decide([decision('missed')]);
    relay.set('up');
    await expect.poll(() => ledger.health()).toEqual({ state: 'ok', detail: null, queued: 0, dropped: 0 });
    expect((await store.session('a'))?.totals.requests).toBe(1);
    expect(heard).toEqual(['missed']);
  });

  it('a batch whose commit was never answered lands once', async () => {
    const { relay, store, ledger } = await behindRelay();
    relay.set('lose-commit');
    ledger.noteSession(session('a'));
    ledger.noteRequest(request('a'));
    await ledger.noteDecision(decision('a'));
    expect(relay.state()).toBe('up');
    expect(ledger.logged.join()).toMatch(/cannot be used/);
    expect((await store.session('a'))?.totals.requests).toBe(1);
    expect(await decisionPage(store, { session: 'a', limit: 9 })).toHaveLength(1);
  });

  it('a server that falls silent is reported, and reads give up on it', async () => {
    const { relay, ledger } = await behindRelay();
    relay.set('silent');
    expect(await ledger.session('a')).toBeUndefined();
    await expect.poll(() => ledger.health().detail).toMatch(/does not answer/);
    relay.set('up');
    await expect.poll(() => ledger.session('a'), { timeout: 25_000 }).toBeNull();
  });

  it('a newer format is not written to', async () => {
    const place = await newPlace();
    const ledger = await openedLedger(place);
    await run(place.store, 'INSERT INTO uhaa_format VALUES (99)');
    ledger.noteSession(session('a'));
    await expect.poll(() => ledger.health().detail).toMatch(/format 99.*Upgrade/);
    await expect(openStore(place)).rejects.toThrow(/format 99/);
    expect((await run(place.store, 'SELECT id FROM uhaa_sessions')).rows).toEqual([]);
  });

  it('the password shows in no error, log or health', async () => {
    const url = new URL(server);
    url.password = 'hunter%2F2';
    // The server's answer names the user, so here it quotes the password.
    url.username = 'hunter%2F2';
    const ledger = ledgerAt({ home: newHome(), store: url.href });
    await expect.poll(() => ledger.health().state).toBe('unavailable');
    const said = `${ledger.health().detail} ${ledger.logged}`;
    expect(said).toContain('***');
    expect(said).not.toContain('hunter');
  });
});
