import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import type { DialectName } from '../../src/dialects/types.ts';
import { data, delta, feed, fragment, HOLD, QWEN, readWhole, SEEDED } from './reading.ts';

/** Each call as `name arguments`, once it is known that no byte of the events got out. */
function heldCalls(name: DialectName, events: string[]) {
  const { passed, calls, unreadable } = readWhole(name, events, HOLD);
  expect([passed, unreadable]).toEqual(['', false]);
  return calls.map((call) => `${call.name} ${call.arguments}`);
}

const piece = (index: unknown, id?: string, name?: unknown, text?: unknown) =>
  fragment({ index, id, function: { name, arguments: text } });
const none = undefined;

describe('chat calls', () => {
  it.each<[string, string[], string[]]>([
    [
      'interleaved',
      [
        piece(0, 'a', 'x', '{"a"'),
        piece(1, 'b', 'y', '{"b"'),
        piece(0, none, none, ':1}'),
        piece(1, none, none, ':2}'),
      ],
      ['x {"a":1}', 'y {"b":2}'],
    ],
    ['under one index', [piece(0, 'a', 'read', '{}'), piece(0, 'b', 'wipe', '{}')], ['read {}', 'wipe {}']],
    ['under one id', [piece(0, 'a', 'read', '{}'), piece(1, 'a', 'wipe', '{}')], ['read {}', 'wipe {}']],
    [
      'with no index',
      [piece(none, 'a', 'x', '{'), piece(none, none, none, '}'), piece(none, 'b', 'y', '{}')],
      ['x {}', 'y {}'],
    ],
    ['with no index and no id', [piece(none, none, 'x', '{}'), piece(none, none, 'x', '{}')], ['x {}', 'x {}']],
    ['with the id and name repeated', [piece(0, 'a', 'x', '{"a"'), piece(0, 'a', 'x', ':1}')], ['x {"a":1}']],
    ['with a new id on each piece', [piece(0, 'a', 'x', '{"a"'), piece(0, 'b', none, ':1}')], ['x {"a":1}']],
    ['with an object for arguments', [piece(0, 'a', 'sh', { cmd: 'ls' })], ['sh {"cmd":"ls"}']],
    ['named after their id', [piece(0, 'a', 'x', '{}'), piece(0, 'b'), piece(0, none, 'y', '{}')], ['x {}', 'y {}']],
    ['cut off', [piece(0, 'a', 'sh', '{"cmd":"l')], ['sh {"cmd":"l']],
    [
      'in the legacy form',
      [delta({ function_call: { name: 'x', arguments: '{' } }), delta({ function_call: { arguments: '}' } })],
      ['x {}'],
    ],
    ['to a custom tool', [fragment({ index: 0, custom: { name: 'patch', input: 'free text' } })], ['patch free text']],
    [
      'in two choices',
      [1, 0].map((choice) => delta({ tool_calls: [{ index: 0, function: { name: `x${choice}` } }] }, choice)),
      ['x1 ', 'x0 '],
    ],
    [
      'as a whole message in a chunk',
      [data({ choices: [{ delta: {}, message: { tool_calls: [{ function: { name: 'x' } }] } }] })],
      ['x '],
    ],
    ['with an escaped key', [piece(0, 'a', 'x', '{}').replace('tool_calls', 'tool_c\\u0061lls')], ['x {}']],
  ])('are held and assembled %s', (_, events, calls) => {
    expect(heldCalls('chat', events)).toEqual(calls);
  });

  it.each<[string, string[], string[]]>([
    ['a name in pieces', [piece(0, 'a', 'ba', ''), piece(0, none, 'sh', '{}')], ['bash {}', 'ba {}', 'sh {}']],
    [
      'arguments across two ids',
      [piece(0, 'a', 'sh', '{"c":"x'), piece(0, 'b', 'sh', 'y"}')],
      ['sh {"c":"x', 'sh y"}', 'sh {"c":"xy"}'],
    ],
    [
      'arguments across two indexes',
      [piece(0, 'a', 'sh', '{"c":"x'), piece(1, 'a', none, 'y"}')],
      ['sh {"c":"x', ' y"}', 'sh {"c":"xy"}'],
    ],
    [
      'a second name for one index',
      [piece(0, 'a', 'read', '{"c":1}'), piece(0, 'b', 'sh', '')],
      ['read {"c":1}', 'sh ', 'sh {"c":1}'],
    ],
    [
      'arguments that start over',
      [piece(0, 'a', 'sh', '{}'), piece(0, none, none, '{"c"'), piece(0, none, none, ':1}')],
      ['sh {}{"c":1}', 'sh {"c":1}'],
    ],
  ])('are reported in every reading, given %s', (_, events, calls) => {
    expect(heldCalls('chat', events)).toEqual(calls);
  });

  it('are not seen in an empty list, or in text that speaks of them', () => {
    const events = [delta({ content: '"tool_calls":[{', tool_calls: [], function_call: null }), 'data: ping\n\n'];
    expect(readWhole('chat', events, HOLD)).toMatchObject({ held: '', calls: [], unreadable: false });
  });

  it.each([
    ['broken JSON', 'data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"x"}}]},"p":NaN}]}\n\n'],
    ['an event that breaks off', 'data: {"choices":[{"delta":{"tool_calls":[{"fun'],
    ['calls that are no list', delta({ tool_calls: { 0: { function: { name: 'x' } } } })],
    [
      'arguments nested past the limit',
      piece(0, 'a', 'x', 'DEEP').replace('"DEEP"', '['.repeat(1001) + ']'.repeat(1001)),
    ],
    [
      'arguments nested without end',
      piece(0, 'a', 'x', 'DEEP').replace('"DEEP"', '['.repeat(100_000) + ']'.repeat(100_000)),
    ],
  ])('are held as unreadable, given %s', (_, event) => {
    expect(readWhole('chat', [event], HOLD)).toMatchObject({ passed: '', held: event, unreadable: true });
  });
});

describe('Responses calls', () => {
  const call = (text: string) => ({ type: 'function_call', id: 'fc', call_id: 'c', name: 'sh', arguments: text });
  const added = (item: object) => data({ type: 'response.output_item.added', item });
  const done = (item: object) => data({ type: 'response.output_item.done', item });
  const more = (text: string) => data({ type: 'response.function_call_arguments.delta', item_id: 'fc', delta: text });
  const completed = (...output: object[]) => data({ type: 'response.completed', response: { output } });

  it.each<[string, string[], string[]]>([
    ['only in the completed response', [completed(call('{}'), { ...call('{}'), call_id: 'd' })], ['sh {}', 'sh {}']],
    ['never closed', [added(call('')), more('{"a":')], ['sh {"a":']],
    [
      'restated with other spacing',
      [added(call('')), more('{"a": 1}'), done(call('{"a":1}')), completed(call('{ "a":1}'))],
      ['sh {"a":1}'],
    ],
    [
      'restated as something else',
      [added(call('')), more('1'), done(call('2')), completed(call('3'))],
      ['sh 2', 'sh 1', 'sh 3'],
    ],
    [
      'to a custom tool',
      [done({ type: 'custom_tool_call', name: 'apply_patch', input: '*** Begin' })],
      ['apply_patch *** Begin'],
    ],
    [
      'to the local shell',
      [
        added({ type: 'local_shell_call', id: 'a', action: {} }),
        done({ type: 'local_shell_call', id: 'a', action: { command: ['ls'] } }),
      ],
      ['local_shell {"command":["ls"]}'],
    ],
    ['to apply a patch', [done({ type: 'apply_patch_call', operation: { path: 'a' } })], ['apply_patch {"path":"a"}']],
    ['to the computer', [done({ type: 'computer_call', action: { type: 'click' } })], ['computer {"type":"click"}']],
    ['of a kind yet to be invented', [done({ type: 'teleport_call' })], ['teleport ']],
  ])('are held and reported when %s', (_, events, calls) => {
    expect(heldCalls('responses', events)).toEqual(calls);
  });

  it('leave out what the server runs itself', () => {
    const items = [
      { type: 'web_search_call' },
      { type: 'mcp_call', name: 'x' },
      { type: 'clock_call' },
      { type: 'multi_agent_call' },
      { type: 'tool_search_call', execution: 'server' },
    ];
    expect(readWhole('responses', [...items.map(done), completed(...items)], HOLD)).toMatchObject({
      held: '',
      calls: [],
    });
  });

  it('include a request to approve an MCP tool, which runs once the client agrees', () => {
    const item = { type: 'mcp_approval_request', id: 'mcpr_1', name: 'drop_table', arguments: '{}' };
    expect(heldCalls('responses', [done(item), completed(item)])).toEqual(['drop_table {}']);
  });

  it('are unreadable when arguments come for no item', () => {
    expect(readWhole('responses', [more('{}')], HOLD)).toMatchObject({ passed: '', unreadable: true });
  });
});

describe('Messages calls', () => {
  const use = (name: string, input = {}) => ({ type: 'tool_use', id: name, name, input });
  const start = (index: number, block: object) => data({ type: 'content_block_start', index, content_block: block });
  const more = (index: number, json: string) =>
    data({ type: 'content_block_delta', index, delta: { partial_json: json } });

  it.each<[string, string[], string[]]>([
    [
      'inside the opening message',
      [data({ type: 'message_start', message: { content: [use('sh', { a: 1 })] } })],
      ['sh {"a":1}'],
    ],
    ['without arguments', [start(0, use('ls')), more(0, '')], ['ls {}']],
    [
      'given an input and deltas too',
      [start(0, use('sh', { a: 1 })), more(0, '{"a":2}')],
      ['sh {"a":2}', 'sh {"a":1}'],
    ],
    [
      'numbered out of order',
      [start(1, use('x')), start(0, use('y')), more(0, '{"a":1}')],
      ['x {}', 'y {"a":1}', 'x {"a":1}'],
    ],
  ])('are held and reported when %s', (_, events, calls) => {
    expect(heldCalls('messages', events)).toEqual(calls);
  });

  it('leave out what the server runs itself', () => {
    const events = [start(0, { type: 'server_tool_use', name: 'web_search' }), more(0, '{}')];
    expect(readWhole('messages', events, HOLD)).toMatchObject({ held: '', calls: [] });
  });
});

describe('markup in text', () => {
  const MARKUP = { hold: true, hints: QWEN };
  const said = (...texts: string[]) => texts.map((content) => delta({ content }));
  const invoke = `<invoke\n name='sh'><parameter name="command">\na &amp;&amp; b &amp;lt;\n</parameter><parameter name="env"> {"a":1}</parameter></invoke>`;
  const call = { id: '', name: 'sh', arguments: '{"command":"a && b &lt;","env":{"a":1}}', inText: true };

  it('is held from its first character and reported, however it is cut into events', () => {
    const text = `1 < 2 ${invoke} and ${invoke}`;
    fc.assert(
      fc.property(fc.uniqueArray(fc.nat(text.length), { maxLength: 40, size: 'max' }), (offsets) => {
        const edges = [0, ...offsets.sort((a, b) => a - b)];
        const { passed, calls } = readWhole(
          'chat',
          said(...edges.map((at, n) => text.slice(at, edges[n + 1]))),
          MARKUP,
        );
        expect(calls).toEqual([call, call]);
        expect('1 < 2 '.startsWith(readWhole('chat', [passed]).text)).toBe(true);
      }),
      SEEDED,
    );
  });

  it('is let go as soon as it proves to be something else', () => {
    const events = said('a <inv', 'oke', 'r> b');
    expect(feed('chat', events.slice(0, 2), MARKUP).passed).toBe('');
    expect(feed('chat', events, MARKUP).passed).toBe(events.join(''));
  });

  it('is reported without being held when observing, and is mere text to other clients', () => {
    expect(readWhole('chat', said(invoke), { hints: QWEN })).toMatchObject({ held: '', calls: [call] });
    expect(readWhole('chat', said(invoke), HOLD)).toMatchObject({ held: '', calls: [] });
  });

  it('is no call until it is closed', () => {
    expect(readWhole('chat', said('<invoke name="a">'.repeat(50_000)), MARKUP).calls).toEqual([]);
  });
});
