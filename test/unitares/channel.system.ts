import { expect, it, onTestFinished } from 'vitest';
import { systemClock } from '../../src/unitares/clock.ts';
import { MAX_IDLE_CLIENTS, McpChannel } from '../../src/unitares/transport/channel.ts';
import { Endpoint } from '../../src/unitares/transport/endpoint.ts';
import { startUnitares } from '../support/unitares.ts';

it('lets the longest idle client go, and connects it again under the same User-Agent when it is needed', async () => {
  const server = await startUnitares();
  const endpoint = new Endpoint(server.url, undefined);
  onTestFinished(() => endpoint.close().then(() => server.stop()));
  const channels = Array.from({ length: MAX_IDLE_CLIENTS + 1 }, () => new McpChannel(endpoint, systemClock, 20_000));
  for (const channel of channels) await channel.listTools();

  const agentsOfNextCall = async (channel: McpChannel) => {
    const before = server.requests.length;
    expect(await channel.listTools()).toContain('sync_state');
    return server.requests.slice(before).map(({ headers }) => headers['user-agent']);
  };
  expect(await agentsOfNextCall(channels[1])).toHaveLength(1);
  // The handshake is two requests more.
  expect(await agentsOfNextCall(channels[0])).toEqual(Array(3).fill(server.requests[0].headers['user-agent']));
});
