import { mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SignIns, signInLink } from '../../src/operator/api/sign-in.ts';
import { hasBearer, operatorToken, readOrCreateToken } from '../../src/operator/tokens.ts';

function scratch() {
  const home = mkdtempSync(join(tmpdir(), 'uhaa-tokens-'));
  onTestFinished(() => rmSync(home, { recursive: true, force: true }));
  return home;
}

function ticketFor(token) {
  return signInLink('http://127.0.0.1:1', { home: scratch(), token }).split('#ticket=')[1];
}

test('a token is made once, and only its owner can read it', () => {
  const home = join(scratch(), 'new');
  const token = readOrCreateToken(home, 'token');
  expect(token).toMatch(/^[0-9a-f]{64}$/);
  expect(readOrCreateToken(home, 'token')).toBe(token);
  expect(statSync(join(home, 'token')).mode & 0o777).toBe(0o600);
  expect(readdirSync(home)).toEqual(['token']);
});

test('a token saved by an editor loses its byte order mark and line end', () => {
  const home = scratch();
  writeFileSync(join(home, 'token'), '\uFEFFmine\r\n');
  expect(readOrCreateToken(home, 'token')).toBe('mine');
});

test('UHAA_TOKEN takes the place of the file', () => {
  const home = scratch();
  expect(operatorToken({ home, token: 'given' })).toBe('given');
  expect(readdirSync(home)).toEqual([]);
});

test('an empty file or an unusable home gives a problem and no token', () => {
  const home = scratch();
  writeFileSync(join(home, 'token'), '\n');
  expect(() => readOrCreateToken(home, 'token')).toThrow('delete it');
  expect(() => readOrCreateToken(join(home, 'token'), 'token')).toThrow('UHAA_HOME');
});

test('only the whole token, sent as a bearer, matches', () => {
  expect(hasBearer('Bearer secret', 'secret')).toBe(true);
  expect(hasBearer('bearer  secret', 'secret')).toBe(true);
  for (const header of [undefined, '', 'secret', 'Bearer ', 'Bearer secre', 'Bearer secrets', 'Basic secret']) {
    expect(hasBearer(header, 'secret')).toBe(false);
  }
  expect(hasBearer('Bearer undefined', undefined)).toBe(false);
});

const LEDGER_DOWN = { query: () => Promise.reject(new Error('down')) };

test('a ticket buys one pass, and neither stands in for the other', async () => {
  const signIns = new SignIns('secret', LEDGER_DOWN);
  const ticket = ticketFor('secret');
  const pass = await signIns.passFor(ticket);
  expect(await signIns.accepts(pass)).toBe(true);
  expect(await signIns.passFor(ticket)).toBeUndefined();
  expect(await signIns.accepts(ticket)).toBe(false);
  expect(await signIns.passFor(pass)).toBeUndefined();
  expect(await signIns.passFor(ticketFor('another'))).toBeUndefined();
  expect(await new SignIns('another', LEDGER_DOWN).accepts(pass)).toBe(false);
});

test('a ticket ends after fifteen minutes, and a pass after a week', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const signIns = new SignIns('secret', LEDGER_DOWN);
  const pass = await signIns.passFor(ticketFor('secret'));
  const ticket = ticketFor('secret');
  vi.advanceTimersByTime(15 * 60_000);
  expect(await signIns.passFor(ticket)).toBeUndefined();
  expect(await signIns.accepts(pass)).toBe(true);
  vi.advanceTimersByTime(7 * 86_400_000);
  expect(await signIns.accepts(pass)).toBe(false);
});

test('a ticket that was used is refused by another process on the same ledger', async () => {
  const ended = new Set();
  const store = { signOut: (claim) => ended.add(claim), isSignedOut: (claim) => ended.has(claim) };
  const ledger = { query: async (ask) => ask(store) };
  const ticket = ticketFor('secret');
  expect(await new SignIns('secret', ledger).passFor(ticket)).toBeDefined();
  expect(await new SignIns('secret', ledger).passFor(ticket)).toBeUndefined();
});
