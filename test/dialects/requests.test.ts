import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ITEMS_KEPT, MAX_VALUES_PARSED } from '../../src/dialects/request/outline.ts';
import type { DialectName } from '../../src/dialects/types.ts';
import type { RequestFacts, Turn } from '../../src/policy/facts.ts';
import { DIALECTS, pathOf, requestBody } from '../support/wire.ts';
import { CALL, HELLO, REFUSAL, readRequest, SEEDED } from './reading.ts';

function turnsOf(request: RequestFacts) {
  const turns: Turn[] = [];
  for (let turn = request.turn(0); turn; turn = request.turn(turns.length)) turns.push(turn);
  return turns.reverse();
}

describe.each(DIALECTS)('a request in $name', ({ name, tools }) => {
  const body = requestBody(name, { model: 'm', stream: true, turns: HELLO });

  it('gives its facts', () => {
    const request = readRequest(name, body);
    expect(request).toMatchObject({ flaw: undefined, model: 'm', messageCount: 1, stream: true, generates: true });
    expect([request.offersTools, request.toolNames(), turnsOf(request)]).toEqual([false, [], HELLO]);
  });

  it('streams by default only on an Ollama route', () => {
    const url = pathOf(name, { stream: false });
    expect(readRequest(name, { ...body, stream: undefined }, undefined, url).stream).toBe(name.startsWith('ollama'));
    expect(readRequest(name, { ...body, stream: null })).toMatchObject({ flaw: undefined });
  });

  it('never throws, whatever its members hold', () => {
    const key = fc.constantFrom(
      ...'model stream messages input prompt tools options stream_options metadata role content type function tool_calls'.split(
        ' ',
      ),
    );
    const { object } = fc.letrec((tie) => ({
      object: fc.dictionary(key, tie('value'), { maxKeys: 4 }),
      value: fc.oneof(
        { maxDepth: 4 },
        fc.constantFrom(null, 1, true, 'user', 'assistant', 'tool', 'tool_use', 'function_call', 'namespace'),
        tie('object'),
        fc.array(tie('value'), { maxLength: 3 }),
      ),
    }));
    fc.assert(
      fc.property(object, fc.nat(300), (members, length) => {
        for (const text of [JSON.stringify(members), JSON.stringify(members).slice(0, length)]) {
          const request = readRequest(name, text);
          [turnsOf(request), request.toolNames(), request.withModel('x').edited(request.usageEdits())].join();
          expect(request.refusal(REFUSAL).body).toContain('[uhaa]');
        }
      }),
      SEEDED,
    );
  });

  if (!tools) return;

  it('gives a history of calls and results as the same turns', () => {
    const results = [
      { callId: 'call_1', text: 'one' },
      { callId: 'call_2', text: 'two' },
    ];
    const turns: Turn[] = [
      ...HELLO,
      { role: 'assistant', text: 'Looking.', calls: [CALL, { ...CALL, id: 'call_2' }] },
      { role: 'tool', results },
      { role: 'assistant', text: 'Done.', calls: [] },
      { role: 'person', text: 'thanks' },
      ...HELLO,
    ];
    const script = { model: 'm', stream: false, turns, system: 'Be brief.', tools: ['bash', 'read'] };
    const request = readRequest(name, requestBody(name, script));
    expect([request.offersTools, request.toolNames(), turnsOf(request)]).toMatchObject([true, ['bash', 'read'], turns]);
    expect(request.turn(3)).toBe(request.turn(3));
  });
});

describe('a body that servers read in different ways', () => {
  it.each([
    ['{"model":"a","model":"b"}', '"model" is given more than once', 'b'],
    ['{"model":"a","Model":"b"}', '"model" is given more than once', 'b'],
    ['{"model":"a","m\\u006fdel":"b"}', '"model" is given more than once', 'b'],
    ['{"MODEL":"b"}', '"model" is spelled in another letter case', 'b'],
    ['{"ſtream":true}', '"stream" is spelled in another letter case', ''],
    ['{"max_to\u212aens":1}', '"max_tokens" is spelled in another letter case', ''],
    ['{"messages":[],"messages":[]}', '"messages" is given more than once', ''],
    ['{"model":["a"]}', '"model" is not a string', ''],
    ['{"stream":"true"}', '"stream" is neither true nor false', ''],
    ['{"stream_options":{"include_usage":true,"Include_usage":false}}', '"include_usage" is given more than once', ''],
    [
      '{"messages":[{"role":"tool","role":"user"}]}',
      'an item of "messages" gives "role" twice or in another letter case',
      '',
    ],
    ['{"messages":[{"Content":"x"}]}', 'an item of "messages" gives "content" twice or in another letter case', ''],
  ])('is ambiguous, and read as Go reads it: %s', (body, reason, model) => {
    expect(readRequest('chat', body)).toMatchObject({ flaw: { kind: 'ambiguous', reason }, model });
  });

  it.each([
    '{"model":"a","seed":1,"Seed":2}',
    '{"m\\u006fdel":"a"}',
    '{"model":"a","metadata":{"model":"b","Model":"c"}}',
    '{"model":"a","tools":[{"function":{"parameters":{"properties":{"Name":{},"name":{},"name":{}}}}}]}',
    '{"model":"a","messages":[{"role":"assistant","tool_calls":[{"function":{"arguments":{"Role":1,"role":2}}}]}]}',
    '{"model":"a","messages":[{"role":"user"},{"role":"user"}],"extra":[{"role":1,"Role":2}]}',
    '\ufeff {"model":"a"}\r\n',
  ])('is not one where they agree on all that we read: %s', (body) => {
    expect(readRequest('chat', body)).toMatchObject({ flaw: undefined, model: 'a' });
  });

  it('has its history read case-blind too', () => {
    const body = { messages: [{ Role: 'ASSISTANT', Tool_Calls: [{ Function: { NAME: 'ls', Arguments: {} } }] }] };
    expect(readRequest('ollama-chat', body).turn(0)).toMatchObject({ calls: [{ name: 'ls', arguments: '{}' }] });
  });
});

describe('a body that cannot be read', () => {
  it.each([
    ['empty', '', 'not a JSON object'],
    ['a list', '[{"model":"a"}]', 'not a JSON object'],
    ['UTF-16', Buffer.from('{"model":"a"}', 'utf16le'), 'not valid JSON'],
    ['too deep', `{"a":${'['.repeat(100_000)}`, 'more than 1000 levels'],
    ['too wide', `{${'"a":0,'.repeat(1000)}"model":"a"}`, 'more than 1000 top-level keys'],
  ])('is malformed, and taken to generate: %s', (_, body, reason) => {
    expect(readRequest('ollama-chat', body)).toMatchObject({
      flaw: { kind: 'malformed', reason: expect.stringContaining(reason) },
      model: '',
      generates: true,
    });
  });

  it.each(['{"model":"a","stream":true} and more', '{"model":"a","stream":true,"messages":[{"ro'])(
    'still gives the facts before the break: %s',
    (body) => {
      expect(readRequest('chat', body)).toMatchObject({ flaw: { kind: 'malformed' }, model: 'a', stream: true });
    },
  );

  it('is not one that merely has invalid UTF-8 in a string', () => {
    const request = readRequest('completions', Buffer.from('{"prompt":"caf\xe9"}', 'latin1'));
    expect([request.flaw, request.turn(0)]).toEqual([undefined, { role: 'person', text: 'caf\ufffd' }]);
  });
});

describe('a history', () => {
  it('is read from a Responses-shaped body on the chat route', () => {
    const body = requestBody('responses', { model: 'm', stream: true, turns: HELLO, tools: ['bash'] });
    const request = readRequest('chat', body);
    expect([request.messageCount, turnsOf(request), request.toolNames()]).toEqual([1, HELLO, ['bash']]);
  });

  it("joins Codex's items across reasoning, and knows custom and built-in tools", () => {
    const request = readRequest('responses', {
      input: [
        { role: 'developer', content: 'rules' },
        { type: 'custom_tool_call', call_id: 'a', name: 'apply_patch', input: '*** Begin' },
        { type: 'reasoning', summary: [] },
        { type: 'local_shell_call', call_id: 'b', action: { command: ['ls'] } },
        { type: 'custom_tool_call_output', call_id: 'a', output: [{ type: 'input_text', text: 'ok' }] },
      ],
      tools: [{ type: 'web_search' }, { type: 'namespace', name: 'agents', tools: [{ name: 'spawn' }] }],
    });
    const calls = [
      { id: 'a', name: 'apply_patch', arguments: '*** Begin' },
      { id: 'b', name: 'local_shell', arguments: '{"command":["ls"]}' },
    ];
    expect(turnsOf(request)).toEqual([
      {
        role: 'assistant',
        text: '',
        calls,
        items: calls.map((one) => ({ role: 'assistant', text: '', calls: [one] })),
      },
      { role: 'tool', results: [{ callId: 'a', text: 'ok' }] },
    ]);
    expect(request.toolNames()).toEqual(['web_search', 'spawn']);
  });

  it("does not take text beside a tool result for a person's", () => {
    const content = [
      { type: 'tool_result', tool_use_id: 'a', content: 'ok' },
      { type: 'text', text: 'a reminder' },
    ];
    expect(readRequest('messages', { messages: [{ role: 'user', content }] }).turn(0)?.role).toBe('tool');
  });

  it('tells results apart by their images, but not by their cache marks', () => {
    const result = (part: object) =>
      readRequest('messages', {
        messages: [{ role: 'user', content: [{ type: 'tool_result', content: [part] }] }],
      }).turn(0);
    expect(result({ source: { data: 'a' } })).not.toEqual(result({ source: { data: 'b' } }));
    expect(result({ source: { data: 'a' } })).toEqual(result({ source: { data: 'a' }, cache_control: {} }));
  });

  it('leaves out a message of too many values to parse, and still counts it', () => {
    const crowded = { role: 'user', content: Array(MAX_VALUES_PARSED).fill('x') };
    const request = readRequest('chat', { messages: [crowded, { role: 'user', content: 'hello' }, crowded] });
    expect([request.messageCount, turnsOf(request)]).toEqual([3, HELLO]);
    expect(readRequest('completions', { prompt: crowded.content }).turn(0)).toEqual({ role: 'person', text: '' });
  });

  it('is counted in full when only its newest part is kept', () => {
    const messages = Array.from({ length: 2 * ITEMS_KEPT + 1 }, (_, at) => ({ role: 'user', content: `${at}` }));
    const request = readRequest('chat', { messages });
    expect(request.messageCount).toBe(messages.length);
    expect(request.turn(ITEMS_KEPT)).toEqual({ role: 'person', text: `${ITEMS_KEPT}` });
    expect(request.turn(ITEMS_KEPT + 1)).toBeUndefined();
  });
});

describe('the other facts', () => {
  const uuid = '0a1b2c3d-0000-4000-8000-0123456789ab';

  it.each<[DialectName, object, Partial<RequestFacts>]>([
    ['chat', { max_tokens: 10, max_completion_tokens: 20 }, { outputLimit: 20 }],
    ['chat', { max_tokens: 10, n_predict: -1 }, { outputLimit: undefined }],
    ['chat', { functions: [{ name: 'old' }] }, { offersTools: true }],
    ['responses', { max_output_tokens: 7, input: 'hi' }, { outputLimit: 7, messageCount: 1 }],
    ['responses', { previous_response_id: 'resp_1' }, { previousReplyId: 'resp_1' }],
    ['responses', { client_metadata: { session_id: 's', thread_id: 't' } }, { sessionHint: 't' }],
    ['messages', { metadata: { user_id: '{"session_id":"s"}' } }, { sessionHint: 's' }],
    ['messages', { metadata: { user_id: `user_1_account__session_${uuid}` } }, { sessionHint: uuid }],
    ['messages', { metadata: { user_id: 'somebody' } }, { sessionHint: undefined }],
    ['ollama-chat', { model: 'm', messages: [] }, { generates: false, inputEstimate: 0 }],
    ['ollama-generate', { model: 'm', prompt: '', keep_alive: 0 }, { generates: false }],
    ['ollama-generate', { prompt: 'a', options: { num_predict: 3 } }, { generates: true, outputLimit: 3 }],
    ['llamacpp', { input_prefix: 'a', n_predict: 4 }, { messageCount: 1, outputLimit: 4 }],
  ])('of %s %j are %j', (name, body, facts) => {
    expect(readRequest(name, body)).toMatchObject(facts);
  });

  const base64 = 'iVBORw0KGgo+/'.repeat(80_000);

  it.each<[DialectName, object]>([
    ['chat', { content: [{ type: 'image_url', image_url: { url: `data:image/png;base64,${base64}` } }] }],
    ['chat', { content: [{ type: 'input_image', image_url: `data:image/png;base64,${base64}` }] }],
    ['messages', { content: [{ type: 'image', source: { type: 'base64', data: base64 } }] }],
    ['ollama-chat', { images: [base64] }],
  ])('count an image in %s as about a thousand tokens', (name, message) => {
    expect(readRequest(name, { messages: [message] }).inputEstimate).toBeCloseTo(1000, -2);
  });

  it('count the same characters as text where they are text', () => {
    expect(readRequest('chat', { messages: [{ content: base64 }] }).inputEstimate).toBeCloseTo(base64.length / 4, -2);
  });
});

describe('an edited body', () => {
  it.each([
    ['{"stream":true, "n":1.0}', '{"stream_options":{"include_usage":true},"stream":true, "n":1.0}'],
    ['{"stream":true,"stream_options":null}', '{"stream":true,"stream_options":{"include_usage":true}}'],
    ['{"stream":true,"stream_options":{"x":1}}', '{"stream":true,"stream_options":{"include_usage":true,"x":1}}'],
    [
      '{"stream":true,"stream_options":{"include_usage":false}}',
      '{"stream":true,"stream_options":{"include_usage":true}}',
    ],
    ['{"stream":true,"stream_options":{"include_usage":true}}', undefined],
    ['{"stream":true,"stream_options":7}', undefined],
    ['{"stream":true,', undefined],
    ['{"stream":false}', undefined],
  ])('asks for usage where that is needed and safe: %s', (body, edited) => {
    const request = readRequest('chat', body);
    expect(request.edited(request.usageEdits())?.toString()).toBe(edited);
  });

  it('asks for usage in no dialect that gives it anyway', () => {
    const asking = DIALECTS.filter(({ name }) => readRequest(name, { stream: true }).usageEdits().length > 0);
    expect(asking.map(({ name }) => name)).toEqual(['chat', 'completions']);
  });

  it('keeps every other byte when its model changes', () => {
    const around = (model: string) => `{ "seed": 12345678901234567890, "model" : ${model}, "x": {"model": "auto"} }`;
    expect(readRequest('chat', around('"auto"')).withModel('a"b').edited([])?.toString()).toBe(around('"a\\"b"'));
  });

  it('takes a new model and a request for usage together, wherever their members lie', () => {
    const request = readRequest('chat', '{"é":1.0,"stream_options": { },"stream":true,"model":"auto"}').withModel('ü');
    expect(request.model).toBe('ü');
    expect(String(request.edited(request.usageEdits()))).toBe(
      '{"é":1.0,"stream_options": {"include_usage":true },"stream":true,"model":"ü"}',
    );
    expect(() => request.edited([{ start: 0, end: 100, text: '' }])).toThrow('overlap');
  });
});
