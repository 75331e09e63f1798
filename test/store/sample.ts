import { openStore } from '../../src/store/open.ts';
import { decision, MINUTE, newHome, request, session, usage, write } from './fixtures.ts';

/** A home with a looping agent, a family of three, an observed one, and one whose labels hold terminal codes. */
export async function sampleHome(briefSessions = 0, home = newHome()) {
  const store = await openStore({ home }, 'proxy');
  const now = Date.now();
  const calls = [{ name: 'bash', digest: '9f2c41d07be3' }];
  const brief = Array.from({ length: briefSessions }, (_, n) => `z${`${n}`.padStart(11, '0')}`);
  await write(store, {
    sessions: [
      ...brief.map((id) => session(id, { agent: 'curl' })),
      session('k3f9a2c71b0e', { name: 'nightly', activeMs: 42_000, lastSeenAt: now - MINUTE }),
      session('k7parent0000', { agent: 'codex', model: 'anthropic/claude-sonnet-4.5-20250929', budget: { usd: 25 } }),
      session('child0000000', { agent: 'codex', parent: 'k7parent0000' }),
      session('grandchild00', { agent: 'codex', parent: 'child0000000' }),
      session('observed0000', {
        name: '夜間のとても長い名前のビルドです',
        client: 'ci',
        lastSeenAt: now - 90 * MINUTE,
      }),
      session('odd000000000', { name: '\x1b[2Jred\r\n', model: '\x1b]0;title\x07', lastSeenAt: now - 10 * MINUTE }),
    ],
    requests: [
      ...brief.map((id) => request(id, { usd: 0, at: now - 2 * MINUTE })),
      ...[5, 4, 3].map((age) => request('k3f9a2c71b0e', { at: now - MINUTE - age, calls })),
      request('k3f9a2c71b0e', { at: now - MINUTE, outcome: 'refused', refusal: 'loop', usage: usage(0, 0), usd: 0 }),
      request('k7parent0000', { usage: usage(123_456, 7890), usd: 1.5, model: 'anthropic/claude-sonnet-4.5-20250929' }),
      request('child0000000', { ancestors: ['k7parent0000'], usage: usage(1000, 200, true), usd: 0.002 }),
      request('observed0000', { usd: null, ungoverned: true }),
      request('odd000000000', { usd: 0, model: '\x1b[31m', calls: [{ name: '\x1b[2J', digest: 'abcd' }] }),
    ],
    decisions: [
      decision('k3f9a2c71b0e', { at: now - MINUTE }),
      decision('observed0000', {
        rule: 'token_runaway',
        effect: 'would_stop',
        applied: false,
        reason: 'its \x1b[2J budget is spent',
      }),
    ],
  });
  await store.close();
  return home;
}
