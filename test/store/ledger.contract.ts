import { describe, expect, it } from 'vitest';
import { grantSymptoms, revokeGrant } from '../../src/operator/grants.ts';
import { killSession, resumeSession } from '../../src/operator/orders.ts';
import { fleetIds, fleetSummary } from '../../src/store/sql/read-fleet.ts';
import {
  claim,
  DAY,
  decision,
  ledgerAt,
  type NewPlace,
  openedLedger,
  request,
  session,
  storeAt,
  tokensIn,
  write,
} from './fixtures.ts';

export function ledgerContract(newPlace: NewPlace) {
  describe('a ledger', () => {
    it('writes what was noted while it was still opening', async () => {
      const ledger = ledgerAt(await newPlace());
      expect(ledger.health().state).toBe('opening');
      ledger.noteSession(session('a', { name: 'first', activeMs: 5 }));
      ledger.noteSession(session('a', { activeMs: 3, loopState: 't' }));
      ledger.noteRequest(request('a', { mark: { reply: 'r', context: 'c' } }));
      await ledger.noteDecision(decision('a'));
      await expect
        .poll(() => ledger.session('a'))
        .toMatchObject({ name: 'first', activeMs: 5, loopState: 't', stop: { code: 'loop' } });
      await expect.poll(() => ledger.repliesLike('r')).toEqual([{ session: 'a', context: 'c' }]);
      await expect.poll(() => ledger.spentSince('', 0)).toMatchObject({ tokens: 120, usd: 0.25 });
      await expect.poll(() => ledger.session('b')).toBeNull();
    });

    it('writes a backlog before it closes', async () => {
      const place = await newPlace();
      const ledger = ledgerAt(place);
      for (let n = 0; n < 5000; n++) {
        ledger.noteSession(session(`s${n}`));
        if (n % 10 > 0) ledger.noteRequest(request(`s${n}`));
      }
      await ledger.close(25_000);
      expect(await fleetSummary(await storeAt(place))).toMatchObject({ sessions: 5000, requests: 4500 });
      await expect(ledger.noteDecision(decision('s1'))).resolves.toBeUndefined();
    });

    it('drops a row that can never be stored, and that row alone', async () => {
      const ledger = ledgerAt(await newPlace());
      ledger.noteSession(session('a'));
      for (const model of ['fine', null as never, 'fine']) ledger.noteRequest(request('a', { model }));
      await ledger.noteDecision(decision('a'));
      await expect.poll(() => ledger.session('a')).toMatchObject({ totals: { requests: 2 }, stop: { code: 'loop' } });
      expect(ledger.health()).toMatchObject({ queued: 0, dropped: 1 });
    });

    it("hears of every one of another process's orders", async () => {
      const place = await newPlace();
      const store = await storeAt(place);
      await write(store, {
        sessions: [session('a'), session('b', { parent: 'a' }), session('c')],
        decisions: [decision('c')],
      });
      const heard: string[] = [];
      const ledger = await openedLedger(place);
      ledger.onChange(() => {
        throw new Error('a faulty listener');
      });
      ledger.onChange((ids) => heard.push(...ids));
      const hearsOf = async <T>(order: Promise<T>) => {
        const outcome = await order;
        await expect.poll(() => heard.toSorted()).toEqual(['a', 'b']);
        heard.length = 0;
        return outcome;
      };
      await hearsOf(killSession(store, place.home, 'a', 'why'));
      await hearsOf(ledger.query((own) => resumeSession(own, 'a')));
      const { grant } = await hearsOf(
        grantSymptoms(store, 'a', { symptoms: ['loop'], durationMs: DAY, reason: 'why' }),
      );
      await hearsOf(revokeGrant(store, grant.id));
    });

    it('counts its own queued spend before it leases', async () => {
      const ledger = await openedLedger(await newPlace());
      ledger.noteSession(session('a'));
      ledger.noteRequest(request('a'));
      await expect
        .poll(() => ledger.lease(claim(10, 100)))
        .toMatchObject([{ amount: { tokens: 0 }, spent: { tokens: 120 } }]);
    });

    it("gives its slices back when it closes, and a dead process's lapse", async () => {
      const place = await newPlace();
      const [ledger, store] = [await openedLedger(place), await storeAt(place)];
      await expect.poll(() => tokensIn(ledger.lease(claim(100, 100)))).toBe(100);
      expect(await tokensIn(store.lease('test', claim(100, 100)))).toBe(0);
      await ledger.close(5000);
      expect(await tokensIn(store.lease('dead', claim(100, 100)))).toBe(100);
      expect(await tokensIn(store.lease('test', claim(100, 100)))).toBe(0);
      await expect.poll(() => tokensIn(store.lease('test', claim(100, 100))), { interval: 200 }).toBe(100);
    });

    it('prunes rows past the retention period by itself', async () => {
      const place = await newPlace();
      const store = await storeAt(place);
      await write(store, { sessions: [session('old', { lastSeenAt: Date.now() - 2 * DAY }), session('new')] });
      ledgerAt(place, DAY);
      await expect.poll(() => fleetIds(store, { limit: 9 })).toEqual(['new']);
    });
  });
}
