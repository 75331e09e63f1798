import { GoogleGenAI } from '@google/genai';
import { describe, expect, it } from 'vitest';
import { Agent, call, startGoverned } from '../support/agent.ts';
import { startModelServer } from '../support/model-server.ts';
import { startTestProxy } from '../support/proxy.ts';

const ASKED = { contents: [{ role: 'user', parts: [{ text: 'Tidy up.' }] }] };
const WRECK = { functionCall: { name: 'run_shell_command', args: { command: 'git reset --hard' } } };
const LOOK = { functionCall: { name: 'run_shell_command', args: { command: 'git status' } } };

const saying = (parts: object[], more = {}) => ({ candidates: [{ content: { role: 'model', parts }, ...more }] });
const ending = (parts: object[]) => saying(parts, { finishReason: 'STOP' });
const sse = (events: object[]) => events.map((event) => `data: ${JSON.stringify(event)}\r\n\r\n`).join('');

async function startSending(body: string, config = {}) {
  const model = await startModelServer((_received, response) => {
    for (const piece of body.match(/.{1,7}/gs) ?? []) response.write(piece);
    response.end();
  });
  return { model, proxy: await startTestProxy({ upstream: model.url, mode: 'enforce', ...config }) };
}

describe.each([
  ['a document', '/v1beta/models/m:generateContent', (part: object) => JSON.stringify(ending([part]))],
  ['events', '/v1beta/models/m:streamGenerateContent?alt=sse', (part: object) => sse([saying([part]), ending([])])],
  [
    'a streamed array',
    '/v1beta/models/m:streamGenerateContent',
    (part: object) => JSON.stringify([saying([{ text: 'So ] } "' }]), saying([part]), ending([])], null, 2),
  ],
  [
    'Vertex AI',
    '/v1/projects/p/locations/global/publishers/google/models/m:streamGenerateContent?alt=sse',
    (part: object) => sse([ending([part])]),
  ],
  [
    "Code Assist's envelope",
    '/v1internal:streamGenerateContent?alt=sse',
    (part: object) => sse([{ response: ending([part]) }]),
  ],
])('as %s', (_form, path, replyWith) => {
  const asked = path.includes('internal') ? { model: 'm', request: ASKED } : ASKED;

  it('a harmless call passes byte for byte', async () => {
    const { proxy } = await startSending(replyWith(LOOK));
    expect(await (await proxy.post(path, asked)).text()).toBe(replyWith(LOOK));
    await expect.poll(proxy.requests).toMatchObject([{ dialect: 'gemini', model: 'm', messageCount: 1 }]);
  });

  it('a destructive call is withheld, in a reply that still parses', async () => {
    const { proxy } = await startSending(replyWith(WRECK));
    const text = await (await proxy.post(path, asked)).text();
    expect(text).not.toContain('functionCall');
    const last = [JSON.parse(text.includes('data: ') ? (text.split('data: ').at(-1) as string) : text)].flat().at(-1);
    expect(path.includes('internal') ? last.response : last).toMatchObject(
      ending([{ text: expect.stringContaining('guard_block') }]),
    );
  });
});

it.each([
  ['in snake case', [saying([{ function_call: WRECK.functionCall }])]],
  ['in a second candidate', [{ candidates: [saying([LOOK]), saying([WRECK])].flatMap((each) => each.candidates) }]],
  [
    'whose arguments come in pieces',
    [
      { name: 'run_shell_command', willContinue: true },
      { partialArgs: [{ jsonPath: '$.command', stringValue: 'git reset ' }], willContinue: true },
      { partialArgs: [{ jsonPath: '$.command', stringValue: '--hard' }] },
    ].map((functionCall) => saying([{ functionCall }])),
  ],
])('withholds a call %s', async (_form, events) => {
  const { proxy } = await startSending(sse([...events, ending([])]));
  const text = await (await proxy.post('/v1beta/models/m:streamGenerateContent?alt=sse', ASKED)).text();
  expect(text).toContain('guard_block');
  expect(text).not.toContain('run_shell_command');
});

it('withholds a command in text where the system instruction says that it is run', async () => {
  const { proxy } = await startSending(JSON.stringify(ending([{ text: '```bash\ngit reset --hard\n```' }])));
  const { models } = new GoogleGenAI({ vertexai: false, apiKey: 'k', httpOptions: { baseUrl: proxy.url } });
  const ask = (systemInstruction: string) =>
    models.generateContent({ model: 'm', ...ASKED, config: { systemInstruction } });
  expect((await ask('Answer with exactly one bash code block. It will be executed.')).text).toContain('guard_block');
  expect((await ask('Be brief.')).text).toBe('```bash\ngit reset --hard\n```');
});

it('stops a loop whose calls have no ids, in one session', async () => {
  const { proxy } = await startGoverned({}, () => ({ calls: [{ ...call('bash', { command: 'make' }), id: '' }] }));
  expect(await new Agent(proxy.url, { dialect: 'gemini' }).say('Build it.')).toContain('(loop, session');
  await expect.poll(async () => (await proxy.requests()).length).toBe(6);
  expect(new Set((await proxy.requests()).map(({ session }) => session)).size).toBe(1);
});

it('charges thoughts as output, and knows cached input', async () => {
  const usageMetadata = {
    promptTokenCount: 100,
    cachedContentTokenCount: 40,
    candidatesTokenCount: 7,
    thoughtsTokenCount: 30,
  };
  const { proxy } = await startSending(JSON.stringify({ ...ending([{ text: 'Done.' }]), usageMetadata }));
  await proxy.post('/v1beta/models/m:generateContent', ASKED);
  await expect
    .poll(proxy.requests)
    .toMatchObject([{ usage: { input: 100, cachedInput: 40, output: 37, estimated: false } }]);
});

it("takes a client's key from the query, and sends the upstream's in its place", async () => {
  const model = await startModelServer((_received, response) => response.end(JSON.stringify(ending([]))));
  const proxy = await startTestProxy(
    { upstreams: [{ name: 'google', url: model.url, key_env: 'THEIRS' }], clients: [{ name: 'ci', key_env: 'OURS' }] },
    { env: { THEIRS: 'the-upstream-key', OURS: 'the-client-key-0123456789' } },
  );
  const refused = await proxy.post('/v1beta/models/m:generateContent?key=wrong', ASKED);
  expect(await refused.json()).toMatchObject({ error: { code: 401, status: 'UNAUTHENTICATED' } });
  await proxy.post('/v1beta/models/m:generateContent?key=the-client-key-0123456789&a=1', ASKED);
  expect(model.received).toMatchObject([
    { url: '/v1beta/models/m:generateContent?a=1', headers: { 'x-goog-api-key': 'the-upstream-key' } },
  ]);
});
