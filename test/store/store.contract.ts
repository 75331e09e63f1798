import { describe, expect, it } from 'vitest';
import { openStore } from '../../src/store/open.ts';
import { pendingQuestions } from '../../src/store/sql/questions.ts';
import { fleetIds, fleetSummary, fleetTree } from '../../src/store/sql/read-fleet.ts';
import {
  decisionPage,
  latestRefusals,
  requestPage,
  requestsSince,
  totalsAfter,
  trafficBuckets,
} from '../../src/store/sql/read-history.ts';
import { familyOf } from '../../src/store/sql/read-sessions.ts';
import { raw } from '../../src/store/sql/sql.ts';
import { usageTotals } from '../../src/store/sql/usage.ts';
import {
  batch,
  chartedRequests,
  claim,
  DAY,
  decision,
  MINUTE,
  type NewPlace,
  request,
  session,
  storeAt,
  tokensIn,
  usage,
  write,
} from './fixtures.ts';

export function storeContract(newPlace: NewPlace) {
  const newStore = async () => storeAt(await newPlace());

  describe('opening', () => {
    it('tells a command that there is no ledger, and makes none', async () => {
      const place = await newPlace();
      await expect(openStore(place)).rejects.toMatchObject({ fault: 'absent', name: 'UserError' });
      await expect(openStore(place)).rejects.toThrow(/no ledger/);
    });

    it('migrates once when several processes start together', async () => {
      const place = await newPlace();
      const stores = await Promise.all([1, 2, 3, 4].map(() => storeAt(place)));
      await Promise.all(stores.map((store, n) => write(store, { sessions: [session(`s${n}`)] }, `writer${n}`)));
      expect(await fleetSummary(stores[0])).toMatchObject({ sessions: 4 });
    });
  });

  describe('writing', () => {
    it('gives back every field of a session, a request and a receipt', async () => {
      const store = await newStore();
      const update = session('a', {
        client: 'ci',
        name: 'née "x" 🙂',
        parent: 'p',
        budget: { usd: 2.5 },
        activeMs: 9,
        loopState: '[1]',
      });
      const row = request('a', {
        ancestors: ['p'],
        servedModel: '123',
        usage: { input: 9, cachedInput: 4, cacheWrite: 2, output: 1, estimated: true },
        usd: null,
        outcome: 'refused',
        refusal: 'loop',
        ungoverned: true,
        calls: [{ name: 'bash', digest: 'd' }],
        steps: [{ digest: 's', tools: ['bash'], waited: true, run: 'r' }],
        mark: { reply: 'reply', context: 'context' },
      });
      const receipt = decision('a');
      await write(store, { sessions: [update], requests: [row], decisions: [receipt] });

      expect(await store.session('a')).toEqual({
        ...update,
        totals: { requests: 1, inputTokens: 9, outputTokens: 1, usd: 0, unpriced: 1, estimated: 1 },
        spent: { tokens: 10, usd: 0 },
        stop: { code: 'loop', at: receipt.at, reason: receipt.reason, evidence: receipt.evidence },
        activeMsAtStop: update.activeMs,
        failed: 0,
        flagged: { withheld: 0, replaced: 0, approved: 0, delivered: 0 },
        loopStops: 1,
        wouldStop: [],
        grants: [],
      });
      expect(await requestPage(store, { session: 'a', limit: 9 })).toEqual([{ ...row, seq: 1 }]);
      expect(await decisionPage(store, { session: 'a', limit: 9 })).toEqual([{ ...receipt, seq: 1 }]);
      expect(await store.session('b')).toBeNull();
    });

    it('counts a session with a flagged call, or with only failures, as in trouble, and finds it by those words', async () => {
      const store = await newStore();
      const flag = (id: string, effect) => decision(id, { rule: 'guard_block', effect, call: 'kept' });
      await write(store, {
        sessions: ['fine', 'calls', 'failing', 'killed', 'spender'].map((id) => session(id)),
        requests: [request('fine'), ...['fine', 'failing'].map((id) => request(id, { outcome: 'failed' }))],
        decisions: [
          ...['refused', 'refused', 'asked', 'approved', 'would_refuse'].map((effect) => flag('calls', effect)),
          decision('killed', { rule: 'manual_kill' }),
          decision('spender', { rule: 'token_runaway', effect: 'would_stop' }),
        ],
      });
      const found = async (query: object) => (await fleetIds(store, { limit: 9, ...query })).sort().join();
      expect(await found({ kinds: ['troubled'] })).toBe('calls,failing,spender');
      expect((await store.session('calls'))?.flagged).toEqual({ withheld: 2, replaced: 0, approved: 1, delivered: 1 });
      const words = ['Killed', 'stopped', 'over budget', 'would stop', 'withheld', 'request failed', 'active'];
      expect(await Promise.all(words.map((search) => found({ search })))).toEqual([
        'killed',
        'killed',
        'spender',
        'spender',
        'calls',
        'failing',
        'fine',
      ]);
      expect((await latestRefusals(store, 0, 5)).map(({ session, call }) => [session, call])).toEqual([
        ['calls', 'kept'],
      ]);
      expect(await totalsAfter(store, 'fine', 0)).toMatchObject({ requests: 2 });
    });

    it('takes the first answer to a question, and none once its time is up', async () => {
      const store = await newStore();
      const question = {
        id: 'q1',
        session: 'a',
        tool: 'bash',
        guard: 'fs-home',
        call: 'text',
        flaggedLines: [1],
        expiresAt: Date.now() + 60_000,
      };
      await store.ask(question);
      await store.ask({ ...question, id: 'q2', expiresAt: Date.now() - 1 });
      await store.holdQuestions(['q1', 'q2']);
      expect(await pendingQuestions(store)).toEqual([question]);
      expect((await Promise.all([store.answer('q1', 'approved'), store.answer('q1', 'denied')])).sort()).toEqual([
        false,
        true,
      ]);
      expect([await store.answer('q2', 'approved'), await store.endQuestion('q2', 'timeout')]).toEqual([false, true]);

      expect([await store.withdrawAnswer('q1'), await store.endQuestion('q1', 'approved')]).toEqual([true, false]);
      expect(await pendingQuestions(store)).toEqual([question]);
      await store.answer('q1', 'approved');
      expect([await store.endQuestion('q1', 'approved'), await store.withdrawAnswer('q1')]).toEqual([true, false]);
      expect(await store.read(raw('SELECT call FROM uhaa_questions'))).toEqual([{ call: null }, { call: null }]);
    });

    it('lands a batch once when it is sent again', async () => {
      const store = await newStore();
      const rows = batch({ sessions: [session('a')], requests: [request('a')], decisions: [decision('a')] });
      await store.write('one', 1, rows);
      await store.write('one', 1, rows);
      expect((await store.session('a'))?.totals.requests).toBe(1);
      expect(await decisionPage(store, { session: 'a', limit: 9 })).toHaveLength(1);
      await store.write('another', 1, rows);
      expect((await store.session('a'))?.totals.requests).toBe(2);
    });

    it("charges a sub-agent's spend to its ancestors and its client's day", async () => {
      const store = await newStore();
      await write(store, { sessions: [session('a', { lastSeenAt: 1 }), session('b', { parent: 'a' })] });
      const row = request('b', { ancestors: ['a'], client: 'c i' });
      await write(store, { requests: [row, row, { ...row, at: row.at - DAY, ancestors: [] }] });
      expect(await store.session('a')).toMatchObject({
        totals: { requests: 0 },
        spent: { tokens: 240, usd: 0.5 },
        lastSeenAt: row.at,
      });
      expect(await store.session('b')).toMatchObject({ totals: { requests: 3 }, spent: { tokens: 360, usd: 0.75 } });
      expect(await store.spentSince('c i', Date.now() - (Date.now() % DAY))).toMatchObject({ tokens: 240, usd: 0.5 });
      expect(await store.spentSince('', 0)).toMatchObject({ tokens: 0, usd: 0 });
    });

    it('keeps the greater active time, and ignores that of an earlier epoch', async () => {
      const store = await newStore();
      await write(store, { sessions: [session('a', { activeMs: 50, loopState: 'first' })] });
      await write(store, { sessions: [session('a', { activeMs: 20, loopState: 'second' })] });
      // From a replica that has seen no step, and wrote late.
      await write(store, { sessions: [session('a', { loopState: null })] });
      expect(await store.session('a')).toMatchObject({ activeMs: 50, loopState: 'second' });
      await store.decide([decision('a', { rule: 'resume', effect: 'resumed' })]);
      await write(store, { sessions: [session('a', { activeMs: 70, loopState: 'stale' })] });
      expect(await store.session('a')).toMatchObject({ epoch: 1, activeMs: 0, loopState: 'second' });
    });

    it('keeps the first cause of a stop, but lets a kill replace it', async () => {
      const store = await newStore();
      const [loop, time, lift] = [
        decision('a'),
        decision('a', { rule: 'wall_clock' }),
        decision('a', { effect: 'lifted' }),
      ];
      await write(store, { sessions: [session('a')], decisions: [loop, lift, loop, loop, time] });
      expect(await store.session('a')).toMatchObject({ stop: { code: 'loop' }, loopStops: 2 });
      await write(store, { decisions: [decision('a', { rule: 'manual_kill' }), lift, time] });
      expect((await store.session('a'))?.stop?.code).toBe('manual_kill');
    });

    it('keeps no stop that a standing grant covers, though it arrives after the grant', async () => {
      const store = await newStore();
      const at = Date.now();
      const sessions = [session('child', { parent: 'a' }), session('grandchild', { parent: 'child' })];
      await write(store, { sessions: [...sessions, ...['a', 'other', 'late', 'revoked'].map((id) => session(id))] });
      for (const id of ['a', 'late', 'revoked']) {
        await store.grant({ id, session: id, symptoms: ['loop'], reason: 'expected', expiresAt: at + MINUTE }, []);
      }
      await store.revoke('revoked', at, []);
      const decisions = [
        ...['a', 'grandchild', 'other', 'revoked'].map((id) => decision(id)),
        decision('child', { rule: 'wall_clock' }),
        decision('late', { at: at + MINUTE }),
      ];
      await write(store, { decisions });
      const stops = await Promise.all(decisions.map(async (made) => (await store.session(made.session))?.stop?.code));
      expect(stops).toEqual([undefined, undefined, 'loop', 'loop', 'wall_clock', 'loop']);
    });

    it('lists each rule that would have stopped a session once', async () => {
      const store = await newStore();
      const decisions = (['loop', 'wall_clock', 'loop'] as const).map((rule) =>
        decision('a', { rule, effect: 'would_stop' }),
      );
      await write(store, { sessions: [session('a')], decisions });
      expect(await store.session('a')).toMatchObject({ stop: null, wouldStop: ['loop', 'wall_clock'] });
    });

    it('stores names and numbers that a database would refuse', async () => {
      const store = await newStore();
      const name = `a\0b\ud800'?;--${'x'.repeat(1e5)}`;
      const odd = request('a', {
        client: name,
        model: name,
        usage: usage(Number.NaN, 1e300),
        usd: Infinity,
        durationMs: -1,
        at: 1e30,
        status: 0.5,
      });
      await write(store, {
        sessions: [session('a', { name, activeMs: Number.NaN })],
        requests: [odd, { ...odd, client: name.replace('\0', '\udc00'), usd: 5e-324, calls: [{ name, digest: '' }] }],
        decisions: [decision('a', { reason: name, evidence: { tool: 'a\0\ud800' } })],
      });
      const stored = await store.session('a');
      expect(stored?.name).toBe("a\uFFFDb\uFFFD'?;--".padEnd(256, 'x'));
      expect(stored).toMatchObject({
        totals: { requests: 2, inputTokens: 0 },
        stop: { evidence: { tool: 'a\0\ud800' } },
      });
      expect(await store.sessionsLike(name, 2)).toHaveLength(1);
      expect(await fleetTree(store, await fleetIds(store, { search: 'a\0b', limit: 9 }))).toHaveLength(1);
    });
  });

  describe('leasing', () => {
    it('hands out the cap and no more, whoever asks', async () => {
      const place = await newPlace();
      const stores = [await storeAt(place), await storeAt(place)];
      const slices = await Promise.all(
        Array.from({ length: 30 }, (_, n) => tokensIn(stores[n % 2].lease(`w${n}`, claim(30, 100)))),
      );
      expect(slices.reduce((sum, tokens) => sum + tokens)).toBe(100);
      expect(slices.filter(Boolean)).toHaveLength(3);
    });

    it('frees what is given back, and leaves nothing of a cap that is spent', async () => {
      const store = await newStore();
      expect(await tokensIn(store.lease('one', claim(200, 200)))).toBe(200);
      expect(await tokensIn(store.lease('two', claim(200, 200)))).toBe(0);
      expect(await tokensIn(store.lease('two', claim(200, 200, { key: 'b' })))).toBe(200);
      await write(store, { sessions: [session('a')], requests: [request('a')] });
      expect(await tokensIn(store.lease('one', claim(undefined, 200, { held: 30 })))).toBe(30);
      expect(await tokensIn(store.lease('two', claim(200, 200)))).toBe(50);
      await write(store, { requests: [request('a')] });
      expect(await store.lease('two', claim(1, 200))).toMatchObject([
        { amount: { tokens: 0 }, spent: { tokens: 240 } },
      ]);
    });

    it.each(['daily', 'monthly'] as const)("takes a client's %s spend from its own period", async (scope) => {
      const store = await newStore();
      const requests = [request('b', { client: 'ci' }), request('b', { client: 'ci', at: Date.now() - 32 * DAY })];
      await write(store, { sessions: [session('b')], requests });
      const dollars = async (writer: string, usd: number) => {
        const claims = [
          { scope, key: 'ci', cap: { usd }, held: { tokens: 0, usd: 0 }, wanted: { tokens: 1, usd: 0.25 } },
        ];
        return (await store.lease(writer, claims))[0]?.amount.usd;
      };
      expect([await dollars('one', 0.25), await dollars('one', 0.5), await dollars('two', 0.5)]).toEqual([0, 0.25, 0]);
    });
  });

  describe('daily totals', () => {
    it('outlive their rows for thirteen months, and start in mid-day while rows are kept', async () => {
      const store = await newStore();
      const noon = Date.now() - (Date.now() % DAY) - DAY / 2;
      const requests = [noon - 420 * DAY, noon - 380 * DAY, noon - 1000, noon + 1000].map((at) => request('a', { at }));
      await write(store, { sessions: [session('a')], requests });
      while (await store.prune({ ms: 30 * DAY, rows: 1000, stops: 1000, users: 1000 }, Date.now()));
      const since = (at: number) => usageTotals(store, { by: ['agent', 'model'], since: at });
      expect(await since(0)).toMatchObject([{ agent: 'opencode', model: 'qwen3:8b', requests: 3, usd: 0.75 }]);
      expect(await since(noon)).toMatchObject([{ requests: 1, inputTokens: 100 }]);
    });

    it('are kept for each person, and can be crossed, filtered and leased', async () => {
      const store = await newStore();
      const from = (id: string, name: string, model: string) =>
        request('a', { client: 'web', user: { id, name }, model });
      const requests = [
        from('1', 'Old', 'big'),
        from('1', 'Ann', 'small'),
        from('2', 'Bob', 'big'),
        request('a', { client: 'web' }),
      ];
      await write(store, { sessions: [session('a')], requests });
      const rows = (query: object) => usageTotals(store, { by: ['user'], since: 0, ...query });
      expect(await rows({})).toMatchObject([{ user: 'Ann', usd: 0.5 }, { user: '' }, { user: 'Bob' }]);
      expect(await rows({ by: ['model'], user: 'Ann' })).toMatchObject([{ model: 'big' }, { model: 'small' }]);
      expect(await rows({ model: 'small', since: Date.now() - MINUTE })).toMatchObject([{ user: 'Ann', requests: 1 }]);

      const [ofSession] = claim(10, 1000);
      const claims = ['1', '', undefined].map((user) => ({
        ...ofSession,
        scope: 'daily' as const,
        key: `${user}`,
        spender: { client: 'web', user },
      }));
      const slices = await store.lease('one', claims);
      expect(slices.map(({ spent }) => spent.tokens).sort()).toEqual([120, 240, 480]);
      expect((await store.spentSince('web', 0, '1')).tokens).toBe(240);
    });

    it('stay bounded however many people a client names, and lose no spend', async () => {
      const store = await newStore();
      const requests = Array.from({ length: 10_001 }, (_, n) =>
        request('a', { user: { id: `${n}`, name: `u${n}` }, usd: n === 7 ? 9 : 1 }),
      );
      await write(store, { sessions: [session('a')], requests });
      while (await store.prune({ ms: 30 * DAY, rows: 20_000, stops: 1000, users: 9000 }, Date.now()));
      const count = async (table: string) => (await store.read(raw(`SELECT 1 FROM ${table}`))).length;
      expect(await count('uhaa_usage')).toBe(5001);
      expect(await count('uhaa_users')).toBeLessThanOrEqual(9000);
      expect((await store.spentSince('', 0)).usd).toBe(10_009);
      expect((await store.spentSince('', 0, '7')).usd).toBe(9);
    });

    it('fold the lesser names of a crowded day, and lose nothing', async () => {
      const store = await newStore();
      const requests = Array.from({ length: 10_001 }, (_, n) => request('a', { model: `m${n}`, usd: n === 7 ? 9 : 0 }));
      await write(store, { sessions: [session('a')], requests });
      await store.prune({ ms: 30 * DAY, rows: 20_000, stops: 1000, users: 1000 }, Date.now());
      const rows = await usageTotals(store, { by: ['model'], since: 0 });
      expect(rows.slice(0, 2)).toMatchObject([
        { model: 'm7', usd: 9 },
        { model: '(other)', requests: 5001 },
      ]);
      expect(rows).toHaveLength(5001);
    });
  });

  describe('reporting', () => {
    it('lists flagged families first, sub-agents under their parents', async () => {
      const store = await newStore();
      await write(store, {
        sessions: [
          session('new', { lastSeenAt: 9 }),
          session('old', { lastSeenAt: 5 }),
          session('observed', { lastSeenAt: 4 }),
          session('parent', { lastSeenAt: 3 }),
          session('sibling', { lastSeenAt: 2, parent: 'parent' }),
          session('stopped', { lastSeenAt: 1, parent: 'parent' }),
          session('orphan', { lastSeenAt: 0, parent: 'unknown' }),
        ],
        decisions: [decision('stopped'), decision('observed', { effect: 'would_stop' })],
      });
      const listed = async (query) =>
        (await fleetTree(store, await fleetIds(store, query))).map(
          ({ session, depth }) => '>'.repeat(depth) + session.id,
        );
      expect(await listed({ limit: 9 })).toEqual([
        'parent',
        '>stopped',
        '>sibling',
        'observed',
        'new',
        'old',
        'orphan',
      ]);
      expect(await listed({ limit: 1 })).toEqual(['parent', '>stopped']);
      expect(await listed({ limit: 2, offset: 2 })).toEqual(['new', 'old']);
      expect(await listed({ limit: 9, kinds: ['ordinary'] })).toEqual(['parent']);
      expect(await fleetSummary(store)).toMatchObject({ sessions: 7, stopped: 1, wouldStop: 1, active: 0 });
    });

    it('lists sessions that name each other as parent', async () => {
      const store = await newStore();
      await write(store, {
        sessions: [session('a', { parent: 'b' }), session('b', { parent: 'a' }), session('c', { parent: 'c' })],
      });
      expect(
        (await fleetTree(store, await fleetIds(store, { limit: 9 }))).map(({ session }) => session.id).sort(),
      ).toEqual(['a', 'b', 'c']);
      expect(await familyOf(store, 'a')).toEqual(['a', 'b']);
    });

    it('searches for the text as typed', async () => {
      const store = await newStore();
      await write(store, {
        sessions: [session('zz1', { name: 'Nightly 100%' }), session('zz2', { name: '1000', agent: 'codex' })],
      });
      const found = async (search: string) => (await fleetIds(store, { search, limit: 9 })).sort();
      expect(await found('nightLY')).toEqual(['zz1']);
      expect(await found('100%')).toEqual(['zz1']);
      expect(await found('c_dex')).toEqual([]);
      expect(await found('ZZ')).toEqual(['zz1', 'zz2']);
    });

    it('pages through requests in both directions', async () => {
      const store = await newStore();
      await write(store, {
        sessions: [session('a'), session('b')],
        requests: ['a', 'b', 'a', 'a'].map((id) => request(id)),
      });
      const seqs = async (page) => (await requestPage(store, page)).map(({ seq }) => seq);
      expect(await seqs({ session: 'a', limit: 2 })).toEqual([3, 4]);
      expect(await seqs({ session: 'a', limit: 2, before: 3 })).toEqual([1]);
      expect(await seqs({ limit: 2, after: 1 })).toEqual([2, 3]);
    });

    it('replays requests in the order in which they began', async () => {
      const store = await newStore();
      const times = Array.from({ length: 2500 }, (_, n) => 1000 - (n % 7));
      await write(store, { sessions: [session('a')], requests: times.map((at) => request('a', { at })) });
      const seen = [];
      for await (const { at } of requestsSince(store, 995)) seen.push(at);
      expect(seen).toEqual(times.filter((at) => at >= 995).sort((a, b) => a - b));
    });

    it('finds the newest 32 requests with a reply', async () => {
      const store = await newStore();
      const requests = Array.from({ length: 40 }, (_, n) =>
        request('a', { mark: { reply: n < 39 ? 'hi' : 'bye', context: `c${n}` } }),
      );
      await write(store, { sessions: [session('a')], requests });
      const found = await store.repliesLike('hi');
      expect(found).toHaveLength(32);
      expect(found[0]).toEqual({ session: 'a', context: 'c38' });
    });

    it('sums traffic into buckets, empty ones included', async () => {
      const store = await newStore();
      const at = 20_000 * DAY;
      await write(store, {
        sessions: [session('a')],
        requests: [request('a', { at }), request('a', { at: at + MINUTE, ungoverned: true })],
      });
      await write(store, {
        requests: [request('a', { at }), request('a', { at: at + 11 * MINUTE, outcome: 'refused', usd: null })],
      });
      expect(await trafficBuckets(store, at + 1, at + 12 * MINUTE, 5 * MINUTE)).toMatchObject([
        { at, requests: 3, inputTokens: 300, outputTokens: 60, usd: 0.75, ungoverned: 1 },
        { at: at + 5 * MINUTE, requests: 0 },
        { at: at + 10 * MINUTE, requests: 1, refused: 1, unpriced: 1 },
      ]);
    });
  });

  describe('pruning', () => {
    const retention = { ms: DAY, rows: 1e6, stops: 1e6, users: 1e6 };
    const aged = (id: string, at: number) => ({
      sessions: [session(id, { lastSeenAt: at })],
      requests: [request(id, { at })],
      decisions: [
        decision(id, { at, effect: 'warned' }),
        decision(id, { at, effect: id.startsWith('stopped') ? 'stopped' : 'refused' }),
      ],
    });

    it('removes old rows, but keeps a stop and its receipt for thirty days', async () => {
      const store = await newStore();
      const now = Date.now();
      for (const [id, age] of Object.entries({ fresh: 0, old: 2, stopped: 2, stoppedlong: 31 }))
        await write(store, aged(id, now - age * DAY));
      await store.prune(retention, now);
      expect(await fleetIds(store, { limit: 9 })).toEqual(['stopped', 'fresh']);
      expect(await requestPage(store, { limit: 9 })).toMatchObject([{ session: 'fresh' }]);
      expect((await decisionPage(store, { limit: 9 })).map((row) => row.session)).toEqual([
        'fresh',
        'fresh',
        'stopped',
      ]);
      expect(await chartedRequests(store)).toBe(1);
    });

    it('bounds the number of rows, a step at a time, without lifting a stop', async () => {
      const store = await newStore();
      const now = Date.now();
      await write(store, aged('stoppedfirst', now - 3000));
      await write(store, aged('stopped', now - 2000));
      const flood = Array.from({ length: 700 }, (_, n) => aged(`s${n}`, now - 1000 + n));
      await write(store, {
        sessions: flood.flatMap((rows) => rows.sessions),
        requests: flood.flatMap((rows) => rows.requests),
        decisions: flood.flatMap((rows) => rows.decisions),
      });
      let steps = 1;
      while (await store.prune({ ...retention, rows: 10, stops: 1 }, now)) steps++;
      expect(steps).toBe(3);
      expect(await requestPage(store, { limit: 99 })).toHaveLength(10);
      expect(await decisionPage(store, { limit: 99 })).toHaveLength(11);
      expect(await fleetSummary(store)).toMatchObject({ sessions: 11, stopped: 1 });
    });
  });
}
