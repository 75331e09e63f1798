import { expect, it } from 'vitest';
import { scratchHome, uhaa } from '../support/cli.ts';
import { runScript, startModel } from './support.ts';

it('a run does not start its command during an emergency stop, and does once that is lifted', async () => {
  const [model, home] = [await startModel(), scratchHome()];
  const run = (...flags) => runScript("console.log('ran'); await ask()", ['--upstream', model.url, ...flags], { home });
  await uhaa(['kill', '--all', '--reason', 'incident'], { home });
  for (const mode of ['enforce', 'observe']) {
    const { code, stdout, stderr } = await run('--mode', mode).exited;
    expect({ code, stdout }).toEqual({ code: 3, stdout: '' });
    expect(stderr).toMatch(/not started.*incident.*uhaa resume --all/);
  }
  await uhaa(['resume', '--all'], { home });
  expect(await run().exited).toMatchObject({ code: 0, stdout: 'ran\n' });
});

it('an agent that calls its model directly is warned about while it runs, and the run fails', async () => {
  const model = await startModel();
  const run = runScript(`await ask('${model.url}/v1'); process.stdin.resume()`);
  await run.waitFor(/warning: no request has come through the proxy yet/);
  run.child.stdin.end();
  expect((await run.exited).code).toBe(1);
  expect(model.received).toHaveLength(1);
});

it('an agent that waits for a slow first reply is not warned about', async () => {
  const model = await startModel();
  const { script } = model;
  model.script = (...request) => void setTimeout(() => script(...request), 6000);
  const { code, stderr } = await runScript('await ask()', ['--upstream', model.url]).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.not.stringContaining('warning') });
});
