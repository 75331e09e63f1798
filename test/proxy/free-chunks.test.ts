import { expect, test } from 'vitest';
import { freeChunks } from '../../src/proxy/body/free-chunks.ts';

test('it frees a chunk that owns its memory, and spares those that share theirs', () => {
  const own = Buffer.alloc(65_536, 'a');
  const shared = Buffer.alloc(65_536, 'b');
  const pooled = Buffer.from('pooled');
  freeChunks([own, shared.subarray(0, 10), pooled]);
  expect(own.length).toBe(0);
  expect(shared).toEqual(Buffer.alloc(65_536, 'b'));
  expect(pooled.toString()).toBe('pooled');
});
