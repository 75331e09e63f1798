import { expect, it } from 'vitest';
import { Lru } from '../src/base/lru.ts';

it('keeps what was used last, and forgets the rest', () => {
  const recent = new Lru<number>(100);
  recent.set('in use', -1);
  for (let n = 0; n < 1000; n++) {
    recent.set(`${n}`, n);
    expect(recent.get('in use')).toBe(-1);
  }
  const kept = Array.from({ length: 1000 }, (_, n) => recent.get(`${n}`)).filter((n) => n !== undefined);
  expect(kept.length).toBeLessThanOrEqual(110);
  expect(kept.slice(-99)).toEqual(Array.from({ length: 99 }, (_, n) => 901 + n));
});
