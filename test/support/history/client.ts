// Clients that keep each reply as their SDK gave it, and go on from it in each of the ways that an API offers.
import type { DialectName } from '../../../src/dialects/types.ts';
import type { Turn } from '../../../src/policy/facts.ts';
import { askForWhole, requestBody } from '../wire.ts';

export interface Way {
  dialect: DialectName;
  model?: string;
  /** The further members of the next request, after this reply or before the first. */
  members?(last): object;
  /** What goes back of a reply. Without it, the server keeps the history, and only what is new is sent. */
  resends?(reply): unknown[];
}

const whole = (reply) => [reply];
const asMessage = ({ content }) => [{ role: 'assistant', content }];
const stored = () => ({ store: undefined });

export const WAYS: Record<string, Way> = {
  'chat completions': { dialect: 'chat', resends: whole },
  'DeepSeek, thinking': { dialect: 'chat', model: 'deepseek', resends: whole },
  "Gemini's OpenAI route": { dialect: 'chat', model: 'gemini', resends: whole },
  Gemini: { dialect: 'gemini', resends: whole },
  Ollama: { dialect: 'ollama-chat', resends: whole },
  Messages: { dialect: 'messages', resends: asMessage },
  "Messages, beside the server's search": { dialect: 'messages', model: 'searching', resends: asMessage },
  "Messages, from the server's code": {
    dialect: 'messages',
    model: 'coding',
    members: (last) => ({ container: last?.container?.id }),
    resends: asMessage,
  },
  'Messages, in a thread': {
    dialect: 'messages',
    members: (last) => ({ thread: last ? { type: 'continue', previous_message_id: last.id } : { type: 'create' } }),
  },
  'Responses, unstored': { dialect: 'responses', resends: ({ output }) => output },
  'Responses, stored and sent back whole': { dialect: 'responses', members: stored, resends: ({ output }) => output },
  'Responses, by item_reference': {
    dialect: 'responses',
    members: stored,
    resends: ({ output }) =>
      output.map((item) => (item.type === 'function_call' ? item : { type: 'item_reference', id: item.id })),
  },
  'Responses, by previous_response_id': {
    dialect: 'responses',
    members: (last) => ({ ...stored(), previous_response_id: last?.id }),
  },
  'Responses, in a conversation': { dialect: 'responses', members: () => ({ ...stored(), conversation: 'conv_1' }) },
};

export class KeepingClient {
  /** The arguments of the calls that reached it. Nothing is ever executed. */
  readonly calls: string[] = [];
  readonly #url: string;
  readonly #way: Way;
  readonly #options: { stream: boolean; headers?: Record<string, string> };
  #items: unknown[] = [];
  #last: object | undefined;

  constructor(url: string, way: Way, options: { stream: boolean; headers?: Record<string, string> }) {
    this.#url = url;
    this.#way = way;
    this.#options = options;
  }

  /** Works until the model stops calling tools. Returns the last text, or an error's, after which the history is as it was. */
  async say(text: string): Promise<string> {
    const { dialect, model = 'tiny', members, resends } = this.#way;
    this.#add({ role: 'person', text });
    for (;;) {
      const extra = { [this.#listName]: this.#items, ...members?.(this.#last) };
      const question = { ...this.#options, model, tools: ['bash'], turns: [], extra };
      const answer = await askForWhole(dialect, this.#url, question).catch((error: Error) => error);
      if (answer instanceof Error) return answer.message;
      this.#last = answer.kept;
      this.#items = resends ? [...this.#items, ...resends(answer.kept)] : [];
      if (answer.calls.length === 0) return answer.text;
      this.calls.push(...answer.calls.map((call) => call.arguments));
      this.#add({ role: 'tool', results: answer.calls.map(({ id }) => ({ callId: id, text: 'same' })) });
    }
  }

  get #listName(): string {
    return { responses: 'input', gemini: 'contents' }[this.#way.dialect] ?? 'messages';
  }

  #add(turn: Turn): void {
    const body = requestBody(this.#way.dialect, { model: '', stream: false, turns: [turn] });
    this.#items.push(...(body[this.#listName] as unknown[]));
  }
}
