import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { errorFor } from '../../src/dialects/index.ts';
import type { DialectName, LocalReply } from '../../src/dialects/types.ts';
import { askWithSdk, DIALECTS, scriptedReply } from '../support/wire.ts';
import { CALL, data, delta, feed, HELLO, HOLD, REFUSAL, readRequest, readWhole } from './reading.ts';

let next: LocalReply;
const server = createServer((request, response) => {
  request
    .resume()
    .on('end', () => response.writeHead(next.status, { 'content-type': next.contentType }).end(next.body));
});
beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => {
  server.close().closeAllConnections();
});

function seenBySdk(name: DialectName, stream: boolean, reply: Omit<LocalReply, 'status'> & { status?: number }) {
  next = { status: 200, ...reply };
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return askWithSdk(name, origin, { model: 'm', stream, turns: HELLO });
}

const eventsOf = (stream: string) =>
  [...stream.matchAll(/^data: (\{.*)$/gm)].map((match) => JSON.parse(match[1] ?? ''));

describe.each(DIALECTS)('the SDK of $name', ({ name, path, tools }) => {
  const text = 'Running it now.';
  const calls = tools ? [CALL, { ...CALL, id: 'call_2', name: 'read' }] : [];
  const { contentType, chunks } = scriptedReply(name, { model: 'm', stream: true, text, calls });

  it.each([true, false])('reads a scripted reply as we do (stream: %s)', async (stream) => {
    const reply = scriptedReply(name, { model: 'm', stream, text, calls });
    expect(await seenBySdk(name, stream, { ...reply, body: reply.chunks.join('') })).toEqual({ text, calls });
    expect(readWhole(name, reply.chunks, { stream })).toMatchObject({ text, calls });
  });

  it.each([true, false])('shows a refusal as the whole reply (stream: %s)', async (stream) => {
    const refusal = feed(name, [], { stream }).request.refusal(REFUSAL);
    expect(refusal.contentType).toBe(stream ? contentType : 'application/json');
    expect(await seenBySdk(name, stream, refusal)).toEqual({ text: REFUSAL.text, calls: [] });
    expect(readWhole(name, [refusal.body], { stream })).toMatchObject({ text: REFUSAL.text, state: 'finished' });
  });

  it.each([true, false])('shows the text so far and the refusal, from any point (hold: %s)', async (holds) => {
    let endings = 0;
    for (let count = 0; count < chunks.length; count++) {
      const { hold, reader, passed } = feed(name, chunks.slice(0, count), { hold: holds });
      if (!hold.canAppend) continue;
      const body = passed + (hold.keepAlive() ?? '') + hold.refuse(REFUSAL);
      const seen = await seenBySdk(name, true, { contentType, body });
      expect(seen.calls).toEqual([]);
      expect(seen.text.replace('\n\n', '')).toBe(reader.facts().text + REFUSAL.text);
      endings++;
    }
    expect(endings).toBeGreaterThanOrEqual(holds ? chunks.length : 4);
  });

  it('reads the same reply with a keep-alive after every event', async () => {
    const { hold, push } = feed(name, [], HOLD);
    const body = chunks.map((chunk) => `${push(Buffer.from(chunk)) ?? ''}${hold.keepAlive() ?? ''}`).join('');
    hold.end();
    expect(body).not.toBe(feed(name, chunks, HOLD).passed);
    expect(await seenBySdk(name, true, { contentType, body: body + hold.release() })).toEqual({ text, calls });
  });

  it('shows the refusal in place of a model that is not admitted', async () => {
    const { hold, passed } = feed(name, chunks, { hold: true, admits: () => false });
    const seen = await seenBySdk(name, true, { contentType, body: passed + hold.refuse(REFUSAL) });
    // llama.cpp names its model only in the last event.
    expect(seen).toEqual({ text: name === 'llamacpp' ? `${text}\n\n${REFUSAL.text}` : REFUSAL.text, calls: [] });
  });

  it('throws an error with its message', async () => {
    await expect(seenBySdk(name, true, errorFor(path, 400, 'loop', 'It went round.'))).rejects.toThrow(
      'It went round.',
    );
  });

  it('gets nothing more once the stream has ended or been refused', () => {
    const ended = feed(name, scriptedReply(name, { model: 'm', stream: true, text }).chunks, HOLD).hold;
    expect([ended.keepAlive(), ended.refuse(REFUSAL)]).toEqual([undefined, '']);
    const { hold: refused, push } = feed(name, chunks.slice(0, 1), HOLD);
    expect(refused.refuse(REFUSAL)).not.toBe('');
    expect([push(Buffer.from(chunks[1] ?? '')), refused.refuse(REFUSAL)]).toEqual([undefined, '']);
  });
});

describe('a chat refusal', () => {
  const refused = (body: object, refusal = REFUSAL) => readRequest('chat', body).refusal(refusal).body;

  it('has the finish reason, and for a UNITARES block the id, that users of the Python proxy expect', () => {
    expect(JSON.parse(refused({ model: 'm' }, { code: 'unitares_block', text: 'no' }))).toMatchObject({
      id: 'unitares-governance-block',
      model: 'm',
      choices: [{ finish_reason: 'content_filter' }],
    });
    expect(JSON.parse(refused({})).id).toMatch(/^chatcmpl-/);
  });

  it('ends a stream with stop, and with usage only if that was asked for', () => {
    expect(eventsOf(refused({ stream: true })).at(-1).choices[0].finish_reason).toBe('stop');
    const withUsage = refused({ stream: true, stream_options: { include_usage: true } });
    expect(eventsOf(withUsage).at(-1)).toMatchObject({ choices: [], usage: { total_tokens: 0 } });
  });

  it('answers a Responses-shaped body with chat chunks', () => {
    expect(eventsOf(refused({ input: 'hi', stream: true }))[0].object).toBe('chat.completion.chunk');
  });

  it('finishes every open choice', async () => {
    const { hold, passed } = feed('chat', [delta({ role: 'assistant', content: 'a' }), delta({ content: 'b' }, 2)]);
    const body = passed + hold.refuse(REFUSAL);
    expect((await seenBySdk('chat', true, { contentType: 'text/event-stream', body })).text).toBe(
      `a\n\n${REFUSAL.text}`,
    );
    const finished = eventsOf(body).filter((event) => event.choices[0].finish_reason);
    expect(finished.map((event) => event.choices[0].index)).toEqual([0, 1, 2]);
  });
});

describe('a refusal in mid-stream', () => {
  it('closes each open Messages block once, and takes the next index', () => {
    const opening = (index: number) =>
      data({ type: 'content_block_start', index, content_block: { type: 'thinking' } });
    const { hold } = feed('messages', [data({ type: 'message_start', message: {} }), opening(0), opening(1)], HOLD);
    expect(eventsOf(hold.refuse(REFUSAL)).map(({ type, index }) => [type, index])).toEqual([
      ['content_block_stop', 0],
      ['content_block_stop', 1],
      ['content_block_start', 2],
      ['content_block_delta', 2],
      ['content_block_stop', 2],
      ['message_delta', undefined],
      ['message_stop', undefined],
    ]);
  });

  it('closes each Responses item once, and numbers its events in order, from any point', () => {
    const { chunks } = scriptedReply('responses', { model: 'm', stream: true, text: 'a b', calls: [CALL] });
    for (let count = 0; count <= chunks.length; count++) {
      const { hold, passed } = feed('responses', chunks.slice(0, count), HOLD);
      const events = eventsOf(passed + hold.refuse(REFUSAL));
      const ofType = (type: string) => events.filter((event) => event.type === `response.${type}`);
      expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
      expect(ofType('output_item.done').map(({ item }) => item.id)).toEqual(
        ofType('output_item.added').map(({ item }) => item.id),
      );
      expect(ofType('content_part.done')).toHaveLength(ofType('content_part.added').length);
      expect(ofType('output_text.done')).toHaveLength(ofType('content_part.added').length);
      expect(events.at(-1).response.output).toEqual(ofType('output_item.done').map(({ item }) => item));
    }
  });

  it('repeats the reasoning so far in the item that it closes', () => {
    const { hold } = feed('responses', [
      data({ type: 'response.output_item.added', item: { id: 'r', type: 'reasoning', summary: [] } }),
      data({ type: 'response.reasoning_summary_part.added', item_id: 'r', part: { type: 'summary_text', text: '' } }),
      data({ type: 'response.reasoning_summary_text.delta', item_id: 'r', delta: 'hm' }),
    ]);
    const { output } = eventsOf(hold.refuse(REFUSAL)).at(-1).response;
    expect(output[0]).toMatchObject({ id: 'r', summary: [{ text: 'hm' }] });
  });

  it.each([
    ['too long', JSON.stringify('x'.repeat(2_000_000))],
    ['too deep', '['.repeat(50_000) + ']'.repeat(50_000)],
  ])('names an item that is %s to repeat', (_, json) => {
    const event = `data: {"type":"response.output_item.done","item":{"id":"r","type":"reasoning","extra":${json}}}\n\n`;
    const { output } = eventsOf(feed('responses', [event]).hold.refuse(REFUSAL)).at(-1).response;
    expect(output[0]).toEqual({ id: 'r', type: 'reasoning', content: [], summary: [] });
  });

  it("follows llama.cpp's own shape where that is what /completions gave", () => {
    const ending = feed('completions', [data({ content: 'a', stop: false })]).hold.refuse(REFUSAL);
    expect(ending).not.toMatch(/choices|DONE/);
    expect(eventsOf(ending).at(-1).stop).toBe(true);
  });

  it('has no place inside an event, inside a document, or after part of a call has gone', () => {
    const event = delta({ content: 'a' });
    const call = delta({ tool_calls: [{ index: 0, function: { name: 'bash', arguments: '{"command":"ls' } }] });
    expect(feed('chat', [event]).hold.canAppend).toBe(true);
    expect(feed('chat', [event, 'data: {']).hold.canAppend).toBe(false);
    expect(feed('chat', ['{"choices":[]}\n'], { stream: false }).hold.canAppend).toBe(false);
    expect(feed('chat', [event, call]).hold.canAppend).toBe(false);
    expect(feed('chat', [event, call, 'data: {'], HOLD).hold.canAppend).toBe(true);
  });
});
