import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { createLogger } from '../src/base/log.ts';

function logging(script: string, env = {}) {
  const module = new URL('../dist/base/log.js', import.meta.url);
  const source = `import { createLogger } from '${module}'; ${script}`;
  return spawn(process.execPath, ['--input-type=module', '-e', source], { env });
}

const HELLO = "(await createLogger()).warn({ port: 1 }, 'hello');";

test('into a pipe it writes JSON lines, to stderr alone', async () => {
  const child = logging(HELLO);
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr)]);
  expect(stdout).toBe('');
  expect(JSON.parse(stderr)).toEqual({ level: 'warn', time: expect.stringMatching(/Z$/), port: 1, msg: 'hello' });
});

test('on a terminal it writes readable lines, in colour unless NO_COLOR is set', async () => {
  const onTerminal = (env = {}) => text(logging(`process.stderr.isTTY = true; ${HELLO}`, env).stderr);
  expect(await onTerminal({ NO_COLOR: '1' })).toMatch(/^\[\d\d:\d\d:\d\d\] WARN: hello {2}port=1\n$/);
  expect(await onTerminal()).toContain('\u001b[');
});

test('on a terminal a field that is not one plain word is quoted and made harmless', async () => {
  const fields = JSON.stringify({ model: 'qwen3:8b', name: 'a status=200\n\u202e', agent: '' });
  const script = `process.stderr.isTTY = true; (await createLogger()).info(${fields}, 'completed');`;
  expect(await text(logging(script, { NO_COLOR: '1' }).stderr)).toContain(
    'INFO: completed  model=qwen3:8b name="a status=200\\n\uFFFD" agent=""\n',
  );
});

test('on a terminal a certificate is its lines, without the JSON', async () => {
  const script = "(await createLogger()).warn({ certificate: { at: 1 } }, 'Stop report\\n  Cause  loop');";
  const { stderr } = logging(`process.stderr.isTTY = true; ${script}`, { NO_COLOR: '1' });
  expect(await text(stderr)).toMatch(/WARN: Stop report\n {2}Cause {2}loop\s*$/);
});

test('it outlives the reader of its pipe', async () => {
  const child = logging(`
    const log = await createLogger();
    for await (const _ of process.stdin);
    for (let line = 0; line < 5; line++) await new Promise((done) => setImmediate(done, log.info('unread')));
    console.log('alive');`);
  await once(child.stderr.destroy(), 'close');
  child.stdin.end();
  expect(await Promise.all([text(child.stdout), once(child, 'exit')])).toEqual(['alive\n', [0, null]]);
});

test('a destination takes the lines at or above the level', async () => {
  const lines: string[] = [];
  const log = await createLogger({ level: 'warn', destination: { write: (line) => lines.push(JSON.parse(line).msg) } });
  log.info('dropped');
  log.warn('kept');
  expect(lines).toEqual(['kept']);
});
