// Clients that send their history, or their key, in a way of their own.
import { describe, expect, it } from 'vitest';
import { call, startGoverned } from '../support/agent.ts';
import type { TestProxy } from '../support/proxy.ts';

async function chat(proxy: TestProxy, body: object) {
  const response = await proxy.post('/v1/chat/completions', { model: 'tiny', ...body });
  const { message } = (await response.json()).choices[0];
  return { message, refusal: response.headers.get('x-uhaa-refusal'), session: response.headers.get('x-uhaa-session') };
}

describe("Cursor, which sends Anthropic's blocks on the chat route", () => {
  async function work(proxy: TestProxy) {
    const tools = [{ name: 'Shell', input_schema: { type: 'object', properties: { command: { type: 'string' } } } }];
    const messages: object[] = [{ role: 'user', content: [{ type: 'text', text: 'Fix it.' }] }];
    for (let steps = 0; steps < 10; steps++) {
      const { message, refusal } = await chat(proxy, { tools, messages });
      if (refusal) return { refusal, steps };
      const [{ id, function: called }] = message.tool_calls;
      const use = { type: 'tool_use', id, name: called.name, input: JSON.parse(called.arguments) };
      const result = { type: 'tool_result', tool_use_id: id, content: [{ type: 'text', text: 'same' }] };
      messages.push(
        { role: 'assistant', content: [{ type: 'text', text: message.content }, use] },
        { role: 'user', content: [result] },
      );
    }
    return undefined;
  }

  it('is stopped in a loop', async () => {
    const { proxy } = await startGoverned({}, () => ({ calls: [call('Shell', { command: 'ls' })] }));
    expect(await work(proxy)).toEqual({ refusal: 'loop', steps: 5 });
  });

  it('is stopped by its budget', async () => {
    const usage = { input: 9000, output: 1000 };
    const answer = (n: number) => ({ usage, calls: [call('Shell', { command: `cat ${n}` })] });
    const { proxy } = await startGoverned({ policy: { budget: { tokens: 20_000 } } }, answer);
    expect(await work(proxy)).toEqual({ refusal: 'token_runaway', steps: 2 });
  });
});

describe("Open WebUI's code interpreter", () => {
  const cell = (code: string) => `<code_interpreter type="code" lang="python">\n${code}\n</code_interpreter>`;
  const CHAT = [
    { role: 'user', content: 'Hello.' },
    { role: 'assistant', content: 'Hello to you.' },
    { role: 'user', content: `Tidy up.\nYou can use ${cell('')}` },
  ];
  const DELETES_HOME = 'import os, shutil\nshutil.rmtree(os.path.expanduser("~"))';
  const SENT_BACK = {
    'in a fence': (code: string, output: string) => `${cell(code)}\n\`\`\`output\n${output}\n\`\`\`\n`,
    'in a tag': (code: string, output: string) =>
      `<code_interpreter>\n${code}\n</code_interpreter>\n<code_interpreter_output>\n${output}\n</code_interpreter_output>\n`,
    'left out': (code: string) => `<code_interpreter>\n${code}\n</code_interpreter>\n`,
  };

  it.each([
    ['is offered', 'auto', CHAT, DELETES_HOME, 'guard_block'],
    ['is offered, and has a fence inside', 'auto', CHAT, `\`\`\`python\n${DELETES_HOME}\n\`\`\``, 'guard_block'],
    ['is not offered, with text_calls on', 'on', CHAT.slice(0, 1), DELETES_HOME, 'guard_block'],
    ['is not offered', 'auto', CHAT.slice(0, 1), DELETES_HOME, null],
    ['is harmless', 'auto', CHAT, 'print(6 * 7)', null],
  ])('judges a cell that %s', async (_when, text_calls, messages, code, refusal) => {
    const { proxy } = await startGoverned({ policy: { text_calls } }, () => ({ text: `Here.\n${cell(code)}` }));
    expect((await chat(proxy, { messages })).refusal).toBe(refusal);
  });

  describe.each(Object.entries(SENT_BACK))('with its output %s', (_how, sentBack) => {
    async function work(codeOf: (n: number) => string, config = {}) {
      const { proxy } = await startGoverned(config, (n) => ({ text: `Next.\n${cell(codeOf(n))}\nI expect 42.` }));
      const [sessions, cells] = [new Set(), []];
      let piled = '';
      while (cells.length < 12) {
        const messages = [...CHAT, ...(piled ? [{ role: 'assistant', content: piled }] : [])];
        const { message, refusal, session } = await chat(proxy, { messages });
        sessions.add(session);
        const [, prose, code] = /^(.*?)<code_interpreter type="code"[^>]*>(.*?)<\//s.exec(message.content) ?? [];
        if (code === undefined) return { refusal, cells, sessions: sessions.size };
        cells.push(code.trim());
        piled += prose + sentBack(code.trim(), '42');
      }
      return { refusal: null, cells, sessions: sessions.size };
    }

    it('stops one cell that keeps running, and lets different cells go on in one session', async () => {
      expect(await work(() => 'print(6 * 7)')).toMatchObject({ refusal: 'loop', cells: { length: 5 }, sessions: 1 });
      expect(await work((n) => `print(${'x'.repeat(n)})`)).toMatchObject({ refusal: null, sessions: 1 });
    });

    it('writes a note as a cell that Open WebUI would run', async () => {
      const { cells, refusal } = await work(() => 'print(6 * 7)', { policy: { on_block: 'continue' } });
      expect([cells[5], refusal]).toEqual([expect.stringMatching(/^print\('\[uhaa\] Not run: /), 'loop']);
    });
  });
});

describe("Ollama's command line, when keys are on", () => {
  const KEY = 'a key/with+signs-0123456789';
  const headers = { 'user-agent': 'ollama/0.24.0 (amd64 linux) Go/go1.26' };
  const start = () => startGoverned({ clients: [{ name: 'ann', key_env: 'K' }] }, undefined, { env: { K: KEY } });

  it('may put its key at the start of the path, and the model server never sees it', async () => {
    const { model, proxy } = await start();
    const body = { model: 'tiny', prompt: 'Hello.', stream: false };
    const response = await proxy.post(`/${encodeURIComponent(KEY)}/api/generate?a=b`, body, headers);
    expect((await response.json()).response).toBe('Done.');
    expect(model.received.map(({ url }) => url)).toEqual(['/api/generate?a=b']);
    await expect.poll(proxy.requests).toMatchObject([{ client: 'ann' }]);
  });

  it.each(['', '/wrong-key'])('passes its heartbeat at "%s", and is then told how to give a key', async (path) => {
    const { model, proxy } = await start();
    expect((await fetch(`${proxy.url}${path}/`, { method: 'HEAD', headers })).status).toBe(200);
    const response = await fetch(`${proxy.url}${path}/api/tags`, { headers });
    expect([response.status, await response.text()]).toEqual([403, expect.stringContaining('OLLAMA_HOST')]);
    expect(model.received).toEqual([]);
  });
});
