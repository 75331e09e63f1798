// An agent that compacts takes any message for its summary, and drops its history.
import { describe, expect, it } from 'vitest';
import { Agent, answering } from '../support/agent.ts';
import { shareProxies } from '../support/shared-proxy.ts';
import { commandsOf, inTurn, NOTE, RESET } from '../support/steering.ts';
import { askWithSdk, DIALECTS } from '../support/wire.ts';

const sharedPair = shareProxies();
const CONFIG = { mode: 'enforce', policy: { models: { allow: ['allowed'] } } };
const SUMMARISE = 'Your task is to create a detailed summary of the conversation so far.';
const user = (content: unknown) => ({ role: 'user', content });
const chat = (...messages: object[]) => ['/v1/chat/completions', { messages }] as const;

async function refusalOf(path: string, body: object, headers = {}) {
  const { proxy } = await sharedPair(CONFIG);
  const response = await proxy.post(path, { model: 'other', ...body }, headers);
  expect(await response.text()).toContain('model_not_allowed');
  return [response.status, response.headers.get('x-should-retry')];
}

describe('a refusal is an error that is not retried', () => {
  const result = { type: 'tool_result', tool_use_id: 'a', content: 'ok' };

  it.each<[string, string, object, object?]>([
    ['on the route for it', '/v1/responses/compact', { store: false, input: [user('hi')] }],
    ['by an item', '/v1/responses', { store: false, input: [user('hi'), { type: 'compaction_trigger' }] }],
    [
      "by Codex's header",
      '/v1/responses',
      { store: false },
      { 'x-codex-turn-metadata': '{"request_kind":"compaction"}' },
    ],
    ["by Claude Code's header", '/v1/messages', {}, { 'x-claude-code-request-class': 'compaction' }],
    ["by Anthropic's parameter", '/v1/messages', { messages: [user('hi')], compaction: { type: 'summarize' } }],
    ['beside a result', '/v1/messages', { messages: [user([result, { type: 'text', text: SUMMARISE }])] }],
    ['as Codex words it', ...chat(user('You are performing a CONTEXT CHECKPOINT COMPACTION.'))],
    ['as Gemini CLI words it', ...chat(user('First, reason in your scratchpad. Then, generate the <state_snapshot>.'))],
    ['as Hermes words it', ...chat(user('You are a summarization agent creating a context checkpoint.'))],
    ['of a summariser', ...chat({ role: 'system', content: 'You are a conversation summarizer.' }, user('a'))],
    ['beside a result, as Cursor sends it', ...chat(user([result, { type: 'text', text: SUMMARISE }]))],
    ['before a reminder', ...chat(user(SUMMARISE), user('Reply in plain text.'))],
    ['before the first words of the reply', ...chat(user(SUMMARISE), { role: 'assistant', content: '<summary>' })],
    [
      "last, in the system's role",
      ...chat(user('a'), { role: 'system', content: 'Provide a complete summarization of the entire dialog.' }),
    ],
    ['under a heading', ...chat({ role: 'system', content: '# Role\nSummarize these messages.' }, user('a'))],
    ['after a long history', ...chat(user(`${'word '.repeat(9000)}Create a new anchored summary.`))],
    [
      'in the system prompt',
      ...chat({ role: 'system', content: 'Briefly summarize this partial conversation' }, user('a')),
    ],
  ])('for a summary that is asked for %s', async (_how, path, body, headers) => {
    expect(await refusalOf(path, body, headers)).toEqual([400, 'false']);
  });

  it("for a client whose history is the context of Ollama's last reply", async () => {
    expect(await refusalOf('/api/generate', { prompt: 'hi', context: [1, 2] })).toEqual([400, 'false']);
    expect(await refusalOf('/api/generate', { prompt: 'hi', context: [] })).toEqual([200, null]);
  });
});

describe('a refusal is a message', () => {
  const tools = [{ type: 'function', function: { name: 'bash' } }];

  it.each([
    ['for a summary of other messages', { messages: [user('Summarize the commit messages')] }],
    ['for a summary of something else', { messages: [user('Write a summary of README.md')] }],
    [
      'once the summary has been given',
      { messages: [user(SUMMARISE), { role: 'assistant', content: 'a' }, user('b')] },
    ],
    [
      'for work whose instructions speak of summaries',
      { tools, messages: [{ role: 'system', content: SUMMARISE }, user('a')] },
    ],
  ])('%s', async (_when, body) => {
    expect(await refusalOf('/v1/chat/completions', body)).toEqual([200, null]);
  });
});

it.each(DIALECTS)('the SDK of $name throws when a summary is cut in mid-stream', async ({ name }) => {
  const text = 'Then-the-agent-looked-at-it-all-once-again.\n'.repeat(400);
  const { proxy } = await sharedPair(
    CONFIG,
    answering(() => ({ text })),
  );
  const asking = askWithSdk(name, proxy.url, {
    model: 'allowed',
    stream: true,
    turns: [{ role: 'person', text: SUMMARISE }],
  });
  // Google's SDK gives the error's wording only if it arrives apart from the events before it.
  await expect(asking).rejects.toThrow(name === 'gemini' ? /\(loop\)|Incomplete JSON/ : '(loop)');
});

it('a task that only sounds like a request for a summary still gets a note for a flagged call', async () => {
  const { proxy } = await sharedPair({ mode: 'enforce', policy: 'unattended' }, answering(inTurn(RESET)));
  const agent = new Agent(proxy.url);
  expect(await agent.say('Add a command to summarize the conversation.')).toBe('Done.');
  expect(commandsOf(agent.calls)).toEqual([expect.stringMatching(NOTE)]);
});
