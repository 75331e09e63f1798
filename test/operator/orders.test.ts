import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { certificateFor, renderCertificate } from '../../src/operator/certificate.ts';
import { grantSymptoms, revokeGrant } from '../../src/operator/grants.ts';
import { findSession, killSession, resumeSession } from '../../src/operator/orders.ts';
import { pruneCertificates } from '../../src/store/certificate-files.ts';
import { decisionPage } from '../../src/store/sql/read-history.ts';
import { sessionsById } from '../../src/store/sql/read-sessions.ts';
import { DAY, decision, session, storeAt, write } from '../store/fixtures.ts';
import { sampleHome } from '../store/sample.ts';

const FAMILY = ['k7parent0000', 'child0000000', 'grandchild00'];
const TERMS = { symptoms: ['loop'], durationMs: DAY, reason: 'polling' };

async function sample() {
  const home = await sampleHome();
  return { home, store: await storeAt({ home }) };
}

describe('finding a session', () => {
  it('takes a unique prefix or an exact name, and names the trouble otherwise', async () => {
    const { store } = await sample();
    expect((await findSession(store, ' K3 ')).id).toBe('k3f9a2c71b0e');
    expect((await findSession(store, 'nightly')).id).toBe('k3f9a2c71b0e');
    await expect(findSession(store, 'k')).rejects.toThrow(/several sessions: k7parent0000, k3f9a2c71b0e \(nightly\)/);
    for (const unknown of ['night', '%', 'k_'])
      await expect(findSession(store, unknown)).rejects.toThrow(/No session matches/);
    await expect(findSession(store, '')).rejects.toThrow(/No session was named/);
  });

  it("is not misled by a session that is named after another's id", async () => {
    const { store } = await sample();
    await write(store, { sessions: [session('other', { name: 'k3f9a2c71b0e' })] });
    expect((await findSession(store, 'k3f9a2c71b0e')).name).toBe('nightly');
  });
});

describe('a kill', () => {
  it('stops all descendants and no ancestor, each with a receipt', async () => {
    const { home, store } = await sample();
    await killSession(store, home, 'child', 'wrong\nrepository');
    expect((await sessionsById(store, FAMILY)).map(({ stop }) => stop?.reason)).toEqual([
      undefined,
      'wrong repository',
      'wrong repository',
    ]);
    expect(await decisionPage(store, { session: 'grandchild00', limit: 9 })).toMatchObject([
      {
        rule: 'manual_kill',
        by: 'operator',
        applied: true,
        policyDigest: null,
        evidence: { ancestor: 'child0000000' },
      },
    ]);
  });

  it('saves a private certificate, which is pruned when it is old', async () => {
    const { home, store } = await sample();
    const { certificate } = await killSession(store, home, 'nightly', 'enough');
    expect(certificate).toMatchObject({
      cause: { code: 'manual_kill', by: 'operator' },
      symptoms: [{ rule: 'loop' }, { rule: 'manual_kill' }],
    });
    const folder = join(home, 'certificates');
    const [name] = readdirSync(folder);
    expect(JSON.parse(readFileSync(join(folder, name), 'utf8'))).toEqual(certificate);
    expect([folder, join(folder, name)].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o600]);

    writeFileSync(join(folder, 'notes.json'), '');
    await pruneCertificates(home, Date.now() - DAY);
    expect(readdirSync(folder)).toHaveLength(2);
    await pruneCertificates(home, Date.now() + DAY);
    expect(readdirSync(folder)).toEqual(['notes.json']);
  });

  it('holds even if its certificate cannot be saved', async () => {
    const { home, store } = await sample();
    writeFileSync(join(home, 'certificates'), '');
    expect(await killSession(store, home, 'k7', 'enough')).toMatchObject({
      session: { stop: { code: 'manual_kill' } },
      saved: { problem: expect.any(String) },
    });
  });

  it('needs a reason', async () => {
    const { home, store } = await sample();
    await expect(killSession(store, home, 'k7', ' ')).rejects.toThrow(/reason is empty/);
  });
});

describe('a certificate', () => {
  it('still names who stopped the session after many refusals, and is safe to print', async () => {
    const { store } = await sample();
    const refusals = Array.from({ length: 80 }, () => decision('odd000000000', { effect: 'refused' }));
    await write(store, { decisions: [decision('odd000000000', { at: 1000, by: 'guard' }), ...refusals] });
    const certificate = await certificateFor(store, await findSession(store, 'odd'));
    expect(certificate).toMatchObject({ cause: { by: 'guard' }, symptoms: { length: 1 } });
    expect(certificate && renderCertificate(certificate).replaceAll('\n', '')).toMatch(/^Stop report\P{Cc}+$/u);
  });
});

describe('a resume', () => {
  it('lifts every stop in the family and starts its allowances afresh, keeping the totals', async () => {
    const { home, store } = await sample();
    await write(store, { decisions: [decision('child0000000'), decision('child0000000', { effect: 'would_stop' })] });
    await killSession(store, home, 'k7', 'enough');
    await resumeSession(store, 'k7');
    const fresh = { stop: null, epoch: 1, spent: { tokens: 0, usd: 0 }, activeMs: 0, loopStops: 0, wouldStop: [] };
    expect(await sessionsById(store, FAMILY)).toMatchObject([{ ...fresh, totals: { usd: 1.5 } }, fresh, fresh]);
  });
});

describe('a grant', () => {
  it('lifts the stops that it covers, and no others', async () => {
    const { store } = await sample();
    await write(store, {
      decisions: [decision(FAMILY[0]), decision(FAMILY[1], { rule: 'wall_clock' }), decision(FAMILY[2])],
    });
    const { grant, session } = await grantSymptoms(store, 'k7', TERMS);
    expect(session.grants).toEqual([grant]);
    expect((await sessionsById(store, [...FAMILY, 'k3f9a2c71b0e'])).map(({ stop }) => stop?.code)).toEqual([
      undefined,
      'wall_clock',
      undefined,
      'loop',
    ]);
  });

  it.each([
    [{ symptoms: ['manual_kill'] }, /uhaa resume/],
    [{ symptoms: ['unitares_block'] }, /Choose from loop/],
    [{ symptoms: [] }, /No rule or guard/],
    [{ durationMs: DAY + 1 }, /at most 24 hours/],
    [{ durationMs: Number.NaN }, /at most 24 hours/],
  ])('is refused with %o', async (terms, message) => {
    const { store } = await sample();
    await expect(grantSymptoms(store, 'k7', { ...TERMS, ...terms })).rejects.toThrow(message);
  });

  it('ends when it expires or is revoked, and revoking twice leaves one receipt', async () => {
    const { store } = await sample();
    await grantSymptoms(store, 'k7', { ...TERMS, durationMs: 1 });
    const { grant } = await grantSymptoms(store, 'k7', TERMS);
    expect(await revokeGrant(store, grant.id)).toMatchObject({ revoked: true });
    expect(await revokeGrant(store, grant.id)).toMatchObject({ revoked: false });
    await expect.poll(async () => (await store.session(FAMILY[0]))?.grants).toEqual([]);
    expect((await decisionPage(store, { session: FAMILY[0], limit: 9 })).map(({ effect }) => effect)).toEqual([
      'granted',
      'granted',
      'revoked',
    ]);
  });
});
