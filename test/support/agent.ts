import type { DialectName } from '../../src/dialects/types.ts';
import type { ToolCall, Turn } from '../../src/policy/facts.ts';
import { type Script, sendReply, startModelServer } from './model-server.ts';
import { startTestProxy } from './proxy.ts';
import { askedOf, askWithSdk, DIALECTS, type ReplyScript, type SdkQuestion, scriptedReply } from './wire.ts';

export const TOOL_DIALECTS = DIALECTS.filter(({ tools }) => tools).map(({ name }) => name);

export type Answer = Partial<ReplyScript>;

let callsMade = 0;

/** A call with an id of its own, as a model gives each. */
export function call(name: string, args: unknown = {}): ToolCall {
  return { id: `call_${++callsMade}`, name, arguments: typeof args === 'string' ? args : JSON.stringify(args) };
}

/** Answers each request in its own dialect. `answer` gets the request's number, from 1. */
export function answering(answer: (number: number) => Answer | Promise<Answer>): Script {
  let number = 0;
  return async ({ url, body }, response) => {
    const asked = askedOf(url, body);
    if (!asked) return response.writeHead(404).end();
    const { name, model, stream } = asked;
    return sendReply(response, scriptedReply(name, { model, stream, text: 'Done.', ...(await answer(++number)) }));
  };
}

/** An enforcing proxy in front of a scripted model. */
export async function startGoverned(
  config: Record<string, unknown>,
  answer: Parameters<typeof answering>[0] = () => ({}),
  options: Parameters<typeof startTestProxy>[1] = {},
) {
  const model = await startModelServer(answering(answer));
  const proxy = await startTestProxy({ upstream: model.url, mode: 'enforce', ...config }, options);
  return { model, proxy };
}

export interface AgentOptions {
  dialect?: DialectName;
  stream?: boolean;
  model?: string;
  session?: string;
  headers?: Record<string, string>;
  tools?: string[];
  system?: string;
  /** The part of the history that is sent. */
  window?: (turns: Turn[]) => Turn[];
  /** What a call returns. Nothing is ever executed. */
  result?: (call: ToolCall) => string | Promise<string>;
}

/** A conversation held through a real SDK, as an agent holds it. */
export class Agent {
  readonly turns: Turn[] = [];
  /** The calls that reached it. */
  readonly calls: ToolCall[] = [];
  url: string;
  readonly #options: AgentOptions;

  constructor(url: string, options: AgentOptions = {}) {
    this.url = url;
    this.#options = options;
  }

  /** Sends the history as it stands, and keeps nothing of the answer. */
  resend() {
    const { dialect = 'chat', stream = true, model = 'tiny', session, headers, tools = ['bash'] } = this.#options;
    const named = { ...headers, ...(session && { 'x-uhaa-session': session }) };
    const turns = this.#options.window?.(this.turns) ?? this.turns;
    return this.ask(dialect, { model, stream, tools, turns, headers: named, system: this.#options.system });
  }

  protected ask(dialect: DialectName, question: SdkQuestion) {
    return askWithSdk(dialect, this.url, question);
  }

  /** One request, and the results of any calls in its answer. */
  async step() {
    const answer = await this.resend();
    this.turns.push({ role: 'assistant', ...answer });
    this.calls.push(...answer.calls);
    const results = [];
    for (const each of answer.calls) {
      results.push({ callId: each.id, text: (await this.#options.result?.(each)) ?? 'same' });
    }
    if (results.length > 0) this.turns.push({ role: 'tool', results });
    return answer;
  }

  /** Says something, and works until the model stops calling tools. Returns the last text. */
  async say(text: string, mostSteps = 25) {
    this.turns.push({ role: 'person', text });
    let answer = await this.step();
    for (let steps = 1; answer.calls.length > 0 && steps < mostSteps; steps++) answer = await this.step();
    return answer.text;
  }
}
