import { expect, it } from 'vitest';
import { CHAT, sayOk, startPair } from './support.ts';

const MB = 1024 * 1024;
const listing = { mode: 'enforce', policy: { models: { allow: ['small*'] } } };
const messages = (count: number, length = 400) => Array(count).fill({ role: 'user', content: 'x '.repeat(length / 2) });
const refusalOf = (response: Response) => response.headers.get('x-uhaa-refusal');

it('forwards a request of huge images or text whole, and governs it', async () => {
  const { proxy, model } = await startPair({ mode: 'enforce', policy: { on_error: 'closed' } }, sayOk);
  const content = [{ type: 'image_url', image_url: { url: `data:image/png;base64,${'QUJD'.repeat(3 * MB)}` } }];
  const pictured = { model: 'm', messages: [{ role: 'user', content }] };
  expect(refusalOf(await proxy.post(CHAT, pictured))).toBeNull();
  expect(refusalOf(await proxy.post(CHAT, { model: 'm', messages: messages(1, 20 * MB) }))).toBeNull();
  expect(model.received.map(({ body }) => body.toString() === JSON.stringify(pictured))).toEqual([true, false]);
});

it("finds a model hidden in the middle of a huge request's list of names", async () => {
  const { proxy, model } = await startPair(listing, sayOk);
  const long = `small${'a'.repeat(300)}`;
  const response = await proxy.post(CHAT, { model: `${long},costly,${long}`, messages: messages(21_000) });
  expect(refusalOf(response)).toBe('model_not_allowed');
  expect(model.received).toEqual([]);
});

it.each([
  ['very many bytes', () => messages(41_000), 'model_not_allowed'],
  ['too many values', () => Array(1_000_001).fill(0), 'ambiguous_request'],
])('refuses a barred model on an unread route, behind a prompt of %s', async (_what, prompt, refusal) => {
  const { proxy, model } = await startPair(listing, sayOk);
  expect(refusalOf(await proxy.post('/api/v1/chat', { messages: prompt(), model: 'costly' }))).toBe(refusal);
  expect(model.received).toEqual([]);
});

it('serves a prompt of very many token ids', async () => {
  const { proxy, model } = await startPair(listing, sayOk);
  const prompt = Array(20).fill(Array(8000).fill(7));
  expect(refusalOf(await proxy.post('/v1/completions', { prompt, model: 'small' }))).toBeNull();
  expect(model.received).toHaveLength(1);
});
