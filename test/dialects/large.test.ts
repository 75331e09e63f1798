import { expect, it } from 'vitest';
import { chat } from '../../src/dialects/chat/index.ts';
import { DialectRequest } from '../../src/dialects/request/request.ts';

const MB = 1024 * 1024;
const URL = { path: '/v1/chat/completions', query: '' };

it('a huge body is read whole, and its media do not count as text', () => {
  const text = 'x'.repeat(17 * MB);
  const image = { type: 'image_url', image_url: { url: `data:image/png;base64,${'QUJD'.repeat(MB)}` } };
  const messages = [
    { role: 'user', content: [image] },
    { role: 'tool', tool_call_id: 'c', content: text },
  ];
  const request = new DialectRequest(chat, URL, Buffer.from(JSON.stringify({ messages, model: 'm' })));
  expect(request).toMatchObject({ model: 'm', messageCount: 2, flaw: undefined });
  expect(request.turn(0).results[0].text === text).toBe(true);
  expect(request.inputEstimate / (text.length / 4)).toBeCloseTo(1);
});

it('a body with too many keys to decode is unreadable, also when it comes again', () => {
  const items = Array(2000).fill(`{${'"\\u0061":0,'.repeat(99)}"b":0}`);
  const bytes = Buffer.from(`{"messages":[${items}]}`);
  for (const _ of ['first', 'again']) {
    expect(new DialectRequest(chat, URL, bytes).flaw?.reason).toBe('the body has more than 150000 unusual keys');
  }
});
