import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startGoverned } from '../support/agent.ts';
import { scratchHome, uhaa } from '../support/cli.ts';

async function signIn(link) {
  const [page, ticket] = link.trim().split('#ticket=');
  return (await fetch(`${page}api/sign-in`, { method: 'POST', headers: { authorization: `Bearer ${ticket}` } })).status;
}

test('prints one link and opens a private file that leads to another, so that no secret is an argument', async () => {
  const { proxy } = await startGoverned({});
  const bin = scratchHome();
  for (const name of ['xdg-open', 'open']) {
    writeFileSync(join(bin, name), `#!/bin/sh\necho "$1" > ${bin}/opened\n`, { mode: 0o755 });
  }
  const env = { PATH: bin, UNITARES_PROXY_PORT: new URL(proxy.url).port };
  const { code, stdout } = await uhaa(['console'], { home: proxy.home, env });
  const file = join(proxy.home, 'sign-in.html');
  await expect.poll(() => readFileSync(join(bin, 'opened'), 'utf8')).toBe(`${file}\n`);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  const opened = /url=(.*)"/.exec(readFileSync(file, 'utf8'))?.[1];
  expect([code, await signIn(stdout), await signIn(opened)]).toEqual([0, 200, 200]);
  expect(stdout + opened).not.toContain(readFileSync(join(proxy.home, 'token'), 'utf8').trim());
});

test('takes a base URL as a client has it, and needs no browser', async () => {
  const { proxy } = await startGoverned({}, undefined, { env: { UHAA_TOKEN: 'chosen' } });
  const env = { PATH: scratchHome(), UHAA_TOKEN: 'chosen' };
  const args = ['console', '--url', `${proxy.url.replace('http://', '')}/v1/`];
  expect((await uhaa(args, { env })).code).toBe(0);
  expect(await signIn(JSON.parse((await uhaa([...args, '--json'], { env })).stdout).url)).toBe(200);
});

test('says so when no proxy answers', async () => {
  const { proxy } = await startGoverned({});
  await proxy.close();
  const { code, stderr } = await uhaa(['console', '--url', proxy.url], { home: proxy.home });
  expect(code).toBe(1);
  expect(stderr).toContain(`no proxy answers at ${proxy.url}`);
});
