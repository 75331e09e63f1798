import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { startGoverned } from '../support/agent.ts';
import { uhaa } from '../support/cli.ts';
import { RESET, running } from '../support/steering.ts';

it('a run goes on in an earlier one, under the grant that its summary suggests', async () => {
  const { model, proxy } = await startGoverned({}, () => running(RESET));
  const script = `fetch(process.env.OPENAI_BASE_URL + '/chat/completions', {method: 'POST', body: '{"model":"m"}'})
    .then((reply) => reply.text()).then(console.log)`;
  const run = (...args: string[]) => uhaa(args, { home: proxy.home });
  const runAgent = (...flags: string[]) =>
    run('run', '--upstream', model.url, ...flags, '--', process.execPath, '-e', script);
  const first = await runAgent();
  const [, grant, id] = /uhaa (grant .*), then uhaa run --session (\w+)/.exec(first.stderr);
  expect([first.code, (await run(...grant.split(' '))).code]).toEqual([3, 0]);
  expect(await runAgent('--session', id)).toMatchObject({ code: 0, stdout: expect.stringContaining(RESET) });
  expect(JSON.parse((await run('fleet', '--json')).stdout)).toMatchObject([
    { id, requests: 2, folder: expect.any(String) },
  ]);

  await run('kill', id, '--reason', 'enough');
  expect(await runAgent('--session', id)).toMatchObject({
    code: 3,
    stdout: '',
    stderr: expect.stringContaining('uhaa resume'),
  });
});

it('a run is stopped when another model answers, and names that model', async () => {
  const { model, proxy } = await startGoverned({}, () => ({ model: 'cheap-1b' }));
  writeFileSync(join(proxy.home, 'run.yaml'), 'policy: {models: {attest: true}}');
  const script = `fetch(process.env.OPENAI_BASE_URL + '/chat/completions', {method: 'POST', body: '{"model":"big"}'}); setInterval(() => {}, 1000)`;
  const flags = ['--upstream', model.url, '--config', join(proxy.home, 'run.yaml')];
  expect(await uhaa(['run', ...flags, '--', process.execPath, '-e', script], { home: proxy.home })).toMatchObject({
    code: 3,
    stderr: expect.stringMatching(/stopped \(route_mismatch\).*"big".*"cheap-1b"/),
  });
});
