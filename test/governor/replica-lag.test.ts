import { expect, it } from 'vitest';
import { keyedDigest } from '../../src/governor/sessions/digest.ts';
import { REPLICA_LAG_MS, ReplyIndex } from '../../src/governor/sessions/replies.ts';
import { readRequest } from '../dialects/reading.ts';

it('on a shared store, a reply that no replica made is waited for briefly, and only once', async () => {
  let waits = 0;
  const ledger = { shared: true, repliesLike: async () => [], awaitWrites: async () => void waits++ };
  const replies = new ReplyIndex(ledger, (text) => keyedDigest('key', text));
  const roles = ['user', 'assistant', 'user'];
  const request = readRequest('chat', { messages: roles.map((role) => ({ role, content: `An example ${role}.` })) });
  for (const _ of ['first', 'again']) expect(await replies.sessionOf('', request)).toBeUndefined();
  expect(waits).toBe(REPLICA_LAG_MS.length);
  expect(REPLICA_LAG_MS.reduce((sum, pause) => sum + pause)).toBe(30);
});
