import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { answering, startGoverned } from '../support/agent.ts';
import { scratchHome, spawnUhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';
import { answerOf, HELLO } from './support.ts';

const working = () => startModelServer(answering(() => ({})));

it("a span joins the caller's trace, with its decisions and no text", async () => {
  const [model, collector] = [await working(), await startModelServer((_, response) => response.end('{}'))];
  const home = scratchHome();
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    OTEL_SERVICE_NAME: 'gate',
  };
  writeFileSync(join(home, 'config.yaml'), 'tracing: true\npolicy: {models: {allow: [other]}}');
  const program = spawnUhaa(['--port', '0', '--upstream', model.url], { home, env });
  const [, url = ''] = await program.waitFor(/listening on (\S+)/);
  const [traceId, parentSpanId] = ['ab'.repeat(16), 'cd'.repeat(8)];
  await answerOf(
    url,
    { traceparent: `00-${traceId}-${parentSpanId}-01` },
    { ...HELLO, messages: [{ role: 'user', content: 'my secret' }] },
  );
  await program.stop();
  const sent = String(collector.received[0]?.body);
  const [span] = JSON.parse(sent).resourceSpans[0].scopeSpans[0].spans;
  expect(span).toMatchObject({ name: 'chat tiny', traceId, parentSpanId, events: [{ name: 'uhaa.decision' }] });
  for (const part of ['gen_ai.usage.output_tokens', 'model_not_allowed', '"gate"']) expect(sent).toContain(part);
  expect(sent).not.toMatch(/my secret|Done\./);
});

it("a notice waits out the webhook's Retry-After", async () => {
  const times: number[] = [];
  const hook = await startModelServer((_, response) =>
    response.writeHead(times.push(Date.now()) > 1 ? 200 : 429, { 'retry-after': '2' }).end(),
  );
  const { proxy } = await startGoverned({ notify: hook.url, policy: { budget: { tokens: 1 } } });
  for (let count = 0; count < 2; count++) await answerOf(proxy.url, { 'x-uhaa-session': 's' });
  await expect.poll(() => times).toHaveLength(2);
  expect(times[1] - times[0]).toBeGreaterThan(1900);
});

it("SIGTERM ends the proxy though the log's reader has stalled", async () => {
  const model = await working();
  const program = spawnUhaa(['--port', '0', '--upstream', model.url]);
  const [, url = ''] = await program.waitFor(/listening on (\S+)/);
  program.child.stderr.pause();
  for (let round = 0; round < 30; round++)
    await Promise.all(Array.from({ length: 50 }, () => answerOf(url, {}, { ...HELLO, model: 'm'.repeat(200) })));
  program.child.kill('SIGTERM');
  expect(await once(program.child, 'exit')).toEqual([0, null]);
});
