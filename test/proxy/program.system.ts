import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { describe, expect, it, onTestFinished } from 'vitest';
import { answering } from '../support/agent.ts';
import { MAIN, scratchHome, uhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { startUnitares } from '../support/unitares.ts';
import {
  begin,
  CHAT,
  chatBody,
  deadServer,
  follow,
  LAST_EVENTS,
  SSE,
  STREAMED,
  send,
  startManualServer,
  startProgram,
  textEvent,
} from './support.ts';

const body = chatBody();
const startModel = () => startModelServer(answering(() => ({})));
const messagesIn = (stderr: string) =>
  stderr
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line).msg);

function scratchFile(name: string, content: string) {
  const file = join(scratchHome(), name);
  writeFileSync(file, content);
  return file;
}

/** The environment that has the program run this code first. */
const preloading = (code: string) => ({ NODE_OPTIONS: `--import=${pathToFileURL(scratchFile('first.mjs', code))}` });

async function startStandIn() {
  const unitares = await startUnitares();
  onTestFinished(() => unitares.stop());
  return unitares;
}

describe('start-up', () => {
  it('stops with one line for a taken port, an upstream that is itself, or a foreign address', async () => {
    const taken = await startModel();
    const free = await deadServer();
    const cases = [
      [['--port', `${taken.port}`, '--upstream', free.url], 1, 'already in use.*UNITARES_PROXY_PORT'],
      [
        ['--port', `${free.port}`, '--upstream', `localhost:${free.port}/v1`],
        2,
        'this proxy itself.*UNITARES_PROXY_UPSTREAM',
      ],
      [['--port', '0', '--host', '192.0.2.1', '--upstream', free.url], 1, 'cannot listen.*UNITARES_PROXY_HOST'],
    ] as const;
    for (const [args, code, words] of cases) {
      expect(await uhaa(args)).toEqual({ code, stdout: '', stderr: expect.stringMatching(`^error: .*${words}.*\n$`) });
    }
  });

  it('says in JSON where it listens, what it applies, and that it reports to nobody', async () => {
    const model = await startModel();
    const { url, stop } = await startProgram(model.url);
    const { code, stdout, stderr } = await stop();
    expect([code, stdout]).toEqual([0, '']);
    expect(messagesIn(stderr).slice(0, 4)).toEqual([
      `listening on ${url} in observe mode, in front of ${model.url}`,
      expect.stringContaining(`${url}/v1`),
      expect.stringMatching(/^policy default: .*nothing is refused/),
      expect.stringContaining('nothing is reported to UNITARES'),
    ]);
  });

  it('writes readable lines to a terminal', async () => {
    const env = { NO_COLOR: '1', ...preloading('process.stderr.isTTY = true;') };
    const { output } = await startProgram((await startModel()).url, [], { env });
    expect(output.stderr).toMatch(/^\[\d\d:\d\d:\d\d\] INFO: listening on /);
  });

  it('loads the MCP SDK only when it has a server to report to, and before it takes a request to enforce', async () => {
    const hooks = scratchFile(
      'hooks.mjs',
      `import { writeSync } from 'node:fs';
       export function resolve(name, context, next) {
         if (name.startsWith('@modelcontextprotocol')) writeSync(2, 'the SDK is loaded');
         return next(name, context);
       }`,
    );
    const env = preloading(`import { register } from 'node:module'; register('${pathToFileURL(hooks)}');`);
    const model = await startModel();
    const loads = async (UNITARES_MCP_URL: string) => {
      const { url, stop } = await startProgram(model.url, ['--mode', 'enforce'], { env: { ...env, UNITARES_MCP_URL } });
      await send(url, CHAT, { body });
      return [...new Set((await stop()).stderr.split('listening on').map((part) => part.includes('SDK is loaded')))];
    };
    expect(await Promise.all([loads(''), loads((await startStandIn()).url)])).toEqual([[false], [true, false]]);
  });
});

describe('stopping', () => {
  async function startMidStream(options: Parameters<typeof startProgram>[2] = {}) {
    const { model, nextResponse } = await startManualServer();
    const program = await startProgram(model.url, [], options);
    const { response } = begin(program.url, CHAT, { body: STREAMED });
    const upstream = (await nextResponse()).writeHead(200, SSE);
    upstream.write(textEvent('a'));
    return { model, program, upstream, client: follow(await response) };
  }

  it.each(['SIGTERM', 'SIGINT', 'SIGHUP'] as const)(
    '%s lets a stream end, reports and records it, and exits',
    async (signal) => {
      const unitares = await startStandIn();
      const home = scratchHome();
      const { program, upstream, client } = await startMidStream({ home, env: { UNITARES_MCP_URL: unitares.url } });
      await expect.poll(() => unitares.identities).toHaveLength(1);
      const exited = program.stop(signal);
      await expect.poll(() => send(program.url, '/_uhaa/health').catch((error) => error.code)).toBe('ECONNREFUSED');
      upstream.end(LAST_EVENTS);
      expect([await client.ended, client.text(), (await exited).code]).toEqual([
        'cleanly',
        textEvent('a') + LAST_EVENTS,
        0,
      ]);
      expect(unitares.summaries).toEqual(['openai-proxy: tiny chat (1 msgs)']);
      expect(JSON.parse((await uhaa(['fleet', '--json'], { home })).stdout)).toMatchObject([{ requests: 1 }]);
    },
  );

  it('cuts a stream and a report that outlast the deadline, and still records the request', async () => {
    const unitares = await startStandIn();
    unitares.hang();
    const home = scratchHome();
    const { model, program, client } = await startMidStream({ home, env: { UNITARES_MCP_URL: unitares.url } });
    const { code, stderr } = await program.stop();
    expect([code, await client.ended, await model.received[0]?.cancelled]).toEqual([0, 'broken', true]);
    expect(stderr).toContain('did not end in time');
    expect(JSON.parse((await uhaa(['fleet', '--json'], { home })).stdout)).toMatchObject([{ requests: 1 }]);
  });

  it('ends at once on a later signal', async () => {
    const { program } = await startMidStream();
    const repeating = setInterval(() => program.child.kill('SIGINT'), 200);
    onTestFinished(() => clearInterval(repeating));
    expect((await program.exited).code).toBe(1);
  });
});

it('startProxy serves inside a program, prints nothing, and leaves nothing open', async () => {
  const options = {
    port: 0,
    mode: 'enforce',
    upstream: (await startModel()).url,
    unitares: { url: (await startStandIn()).url },
  };
  const script = `
    import { startProxy } from '${new URL('../index.js', pathToFileURL(MAIN))}';
    const options = ${JSON.stringify(options)};
    const proxy = await startProxy(options);
    const answer = await fetch(proxy.url + '${CHAT}', { method: 'POST', body: ${JSON.stringify(body)} });
    console.log((await answer.json()).choices[0].message.content);
    await startProxy({ ...options, port: Number(new URL(proxy.url).port) }).catch((error) => console.log(error.name));
    await Promise.all([proxy.close(), proxy.close()]);
    setTimeout(() => console.log('still open:', process.getActiveResourcesInfo()), 3000).unref();`;
  const run = promisify(execFile)(process.execPath, [scratchFile('host.mjs', script)], {
    env: { UHAA_HOME: scratchHome() },
    timeout: 25_000,
  });
  expect(await run).toEqual({ stdout: 'Done.\nUserError\n', stderr: '' });
});
