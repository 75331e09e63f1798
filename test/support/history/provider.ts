// A model server that reasons, keeps what its provider keeps, and rejects the histories that its provider rejects.
import type { Answer } from '../agent.ts';
import { type Script, sendReply } from '../model-server.ts';
import { askedOf, scriptedReply } from '../wire.ts';
import {
  checkChat,
  checkExtraContent,
  checkGemini,
  checkMessages,
  checkReasoningContent,
  checkResponses,
  signatureOf,
} from './rules.ts';

export interface Thinking extends Answer {
  thought?: string;
}

/** The request's model names the provider, or the way in which it works. */
export class StrictProvider {
  readonly rejections: string[] = [];
  readonly #answer: (number: number) => Thinking;
  #replies = 0;
  /** By the id of a response, a message or a conversation: the history up to its end. */
  readonly #histories = new Map<string, unknown[]>([['conv_1', []]]);
  readonly #items = new Map<string, unknown>();
  readonly #follows = new Map<string, string>();
  readonly #callers = new Set<string>();

  constructor(answer: (number: number) => Thinking) {
    this.#answer = answer;
  }

  readonly script: Script = ({ url, body }, response) => {
    const request = JSON.parse(body.toString());
    const asked = askedOf(url, body);
    try {
      if (!asked) {
        this.#known(this.#histories, /^\/v1\/conversations\/(\w+)\/items$/.exec(url)?.[1]).push(...request.items);
        return response.end('{}');
      }
      const answer = { ...asked, id: `reply_${++this.#replies}`, text: 'Done.', ...this.#answer(this.#replies) };
      // Ollama takes any history.
      const own = { chat, gemini, responses: this.#responses, messages: this.#messages }[asked.name];
      return sendReply(response, scriptedReply(asked.name, own?.(request, answer) ?? answer));
    } catch (error) {
      this.rejections.push(error.message);
      return response.writeHead(400).end(JSON.stringify({ error: { message: error.message } }));
    }
  };

  readonly #responses = (request, answer) => {
    const { id, thought = 'Hm.' } = answer;
    const key = request.conversation ?? request.previous_response_id;
    const input = request.input.map((item) =>
      item.type === 'item_reference' ? this.#known(this.#items, item.id) : item,
    );
    const history = [...(key ? this.#known(this.#histories, key) : []), ...input];
    checkResponses(history, this.#follows, request.store !== false);

    const summary = [{ type: 'summary_text', text: thought }];
    const script = { ...answer, before: [{ type: 'reasoning', id: `rs_${id}`, summary, encrypted_content: 'sealed' }] };
    const { output } = documentOf('responses', script);
    this.#histories.set(request.conversation ?? id, [...history, ...output]);
    this.#follows.set(output[0].id, output[1].id);
    for (const item of output) this.#items.set(item.id, item);
    return script;
  };

  /** `searching` and `coding` start a tool of the server's beside each call, and give its result in the next reply. */
  readonly #messages = (request, answer) => {
    const { id, model, calls = [], thought = 'Hm.' } = answer;
    const key = request.thread?.previous_message_id;
    const messages = [...(key ? this.#known(this.#histories, key) : []), ...request.messages];
    checkMessages({ ...request, messages }, this.#callers);

    const last = messages.findLast(({ role }) => role === 'assistant')?.content ?? [];
    const before = last
      .filter(({ type }) => type === 'server_tool_use')
      .map((use) => ({ type: 'web_search_tool_result', tool_use_id: use.id, content: [] }));
    before.push({ type: 'thinking', thinking: thought, signature: signatureOf(thought, before) });
    const use = { type: 'server_tool_use', id: `srvtoolu_${id}`, name: 'web_search', input: {} };
    if (['searching', 'coding'].includes(model) && calls.length > 0) before.push(use);
    const caller = { type: 'code_execution_20250825', tool_id: use.id };
    const fromCode = model === 'coding' && { onCall: { caller }, container: { id: 'container_1' } };
    if (fromCode) for (const call of calls) this.#callers.add(call.id);
    const script = { ...answer, before, ...fromCode };
    this.#histories.set(id, [...messages, { role: 'assistant', content: documentOf('messages', script).content }]);
    return script;
  };

  #known<Value>(kept: ReadonlyMap<string, Value>, id: string): Value {
    if (!kept.has(id)) throw new Error(`${id} was not found`);
    return kept.get(id);
  }
}

function documentOf(name, script) {
  return JSON.parse(scriptedReply(name, { ...script, stream: false }).chunks[0]);
}

function chat(request, answer) {
  checkChat(request);
  if (answer.model === 'deepseek') {
    checkReasoningContent(request);
    return { ...answer, before: [{ reasoning_content: answer.thought ?? 'Hm.' }] };
  }
  if (answer.model === 'gemini') {
    checkExtraContent(request);
    return { ...answer, onCall: { extra_content: { google: { thought_signature: 'c2lnbmVk' } } } };
  }
  if (/reasoning_content|extra_content/.test(JSON.stringify(request)))
    throw new Error('extra fields are not permitted');
  return answer;
}

function gemini(request, answer) {
  checkGemini(request);
  return answer;
}
