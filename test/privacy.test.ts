import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import type { Turn } from '../src/policy/facts.ts';
import { call, startGoverned } from './support/agent.ts';
import { uhaa } from './support/cli.ts';
import { startUnitares } from './support/unitares.ts';
import { DIALECTS, pathOf, requestBody } from './support/wire.ts';

const MARKER = 'zq7marker';

it.each(['observe', 'enforce'])(
  'no text of a conversation, and no key, reaches a file, the log or UNITARES in %s mode',
  async (mode) => {
    const unitares = await startUnitares();
    onTestFinished(() => unitares.stop());
    const config = { mode, unitares: { url: unitares.url }, clients: [{ name: 'ci', key_env: 'KEY' }] };
    const destructive = () => ({
      ...call('bash', { command: `git reset --hard ${MARKER}` }),
      id: `${MARKER}${Math.random()}`,
    });
    const { model, proxy } = await startGoverned(
      config,
      () => ({ text: `reply ${MARKER}`, calls: [destructive()], id: MARKER }),
      {
        env: { KEY: `key-${MARKER}` },
      },
    );

    const step = (): Turn[] => {
      const made = destructive();
      return [
        { role: 'assistant', text: MARKER, calls: [made] },
        { role: 'tool', results: [{ callId: made.id, text: MARKER }] },
      ];
    };
    const headers = { authorization: `Bearer key-${MARKER}`, 'x-openwebui-user-email': MARKER, cookie: MARKER };
    const extra = { user: MARKER, metadata: { user_id: MARKER }, prompt_cache_key: MARKER, stop: [MARKER] };
    let sent = 0;
    const send = async (path: string, body: unknown) => {
      await (await proxy.post(`${path}${path.includes('?') ? '&' : '?'}note=${MARKER}`, body, headers)).text();
      sent++;
    };
    for (const { name } of DIALECTS) {
      for (const steps of [0, 1, 6]) {
        const turns: Turn[] = [{ role: 'person', text: MARKER }, ...Array.from({ length: steps }, step).flat()];
        await send(
          pathOf(name, { stream: steps === 1 }),
          requestBody(name, { model: 'tiny', stream: steps === 1, system: MARKER, tools: ['bash'], turns, extra }),
        );
      }
    }
    model.script = (_, response) => response.writeHead(400).end(`{"error":"${MARKER}"}`);
    await send('/v1/chat/completions', `{"model":"tiny","messages":[{"role":"user","content":"${MARKER}`);
    await send('/v1/chat/completions', `{"model":"tiny","messages":["${MARKER}"],"Messages":["${MARKER}"]}`);

    await expect.poll(proxy.requests).toHaveLength(sent);
    expect(new Set((await proxy.decisions()).map(({ rule }) => rule))).toEqual(
      new Set(['guard_block', 'loop', 'ambiguous_request']),
    );
    await proxy.close();
    expect(unitares.checkins.length).toBeGreaterThan(0);

    const files = readdirSync(proxy.home, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    const written = {
      ...Object.fromEntries(
        files.map(({ parentPath, name }) => [name, readFileSync(join(parentPath, name), 'latin1')]),
      ),
      log: JSON.stringify(proxy.logs),
      unitares: JSON.stringify([unitares.calls, unitares.requests]),
      logs: (await uhaa(['logs', '--json'], { home: proxy.home })).stdout,
    };
    expect(written['ledger.db']).toContain('tiny');
    expect(Object.keys(written).filter((name) => written[name].includes(MARKER))).toEqual([]);
    expect(written.log).not.toContain(unitares.identities[0].binding);
  },
);
