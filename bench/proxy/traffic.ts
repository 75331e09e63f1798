// What is sent and what is answered. Both follow from a script's name and a serial number, so no two exchanges are alike.
import { agentRequest, shellCall, words } from './conversation.ts';

/**
 * - `small`: a 1 KB question that names no session, so each begins a new one.
 * - `named`: the same, in a session that the client names.
 * - `agent`, `huge`: the next step of a long conversation, answered with a shell call.
 * - `rewritten`: `agent`, but its first bytes differ each time, so nothing known of earlier requests is of use.
 * - `destructive`: answered with a call that the guard must withhold. Nothing ever runs these calls.
 * - the rest are streams.
 */
export type Script = 'small' | 'named' | 'agent' | 'huge' | 'rewritten' | 'destructive' | keyof typeof STREAMS;

export interface Request {
  readonly headers: Record<string, string>;
  readonly body: Buffer;
}

export interface Reply {
  readonly pieces: Iterable<string>;
  /** The pause between a stream's events. A JSON reply has none. */
  readonly gapMs?: number;
}

export const STREAMS = {
  paced: { events: 200, gapMs: 5 },
  burst: { events: 500, gapMs: 0 },
  brief: { events: 1, gapMs: 1 },
  endless: { events: 600, gapMs: 1000 },
} as const;

const MODEL = 'qwen3:8b';
const USAGE = { prompt_tokens: 240, completion_tokens: 60, total_tokens: 300 };
const INSTRUCTIONS = words(1, 560);
const QUESTION = words(2, 330);
const ANSWER = words(3, 240);
const AGENT_REQUESTS = { agent: agentRequest(MODEL, 200, 405_000), huge: agentRequest(MODEL, 2000, 4_000_000) };

/** The numbers of one connection's requests follow each other, as the steps of its conversation do. */
export function requestFor(script: Script, serial: number, session: string): Request {
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${script}-${serial}` };
  const named = { ...headers, 'x-session-id': session };
  if (script === 'agent' || script === 'huge') return { headers: named, body: AGENT_REQUESTS[script](serial) };
  if (script === 'rewritten') {
    const rest = AGENT_REQUESTS.agent(serial).subarray(1);
    return { headers: named, body: Buffer.concat([Buffer.from(`{"seed":${serial},`), rest]) };
  }
  const messages = [
    { role: 'system', content: INSTRUCTIONS },
    { role: 'user', content: `${serial}: ${QUESTION}` },
  ];
  const body = Buffer.from(JSON.stringify({ model: MODEL, messages, stream: script in STREAMS }));
  return { headers: script === 'named' ? named : headers, body };
}

export function replyTo(script: Script, serial: number): Reply {
  switch (script) {
    case 'small':
    case 'named':
      return completion(serial, { content: `${serial}: ${ANSWER}` }, 'stop');
    case 'agent':
    case 'huge':
    case 'rewritten':
      return completion(serial, { content: null, tool_calls: [shellCall(serial)] }, 'tool_calls');
    case 'destructive':
      return completion(serial, { content: null, tool_calls: [shellCall(serial, 'rm -rf ~')] }, 'tool_calls');
    default:
      return { pieces: events(serial, STREAMS[script].events), gapMs: STREAMS[script].gapMs };
  }
}

export function replyId(serial: number): string {
  return `chatcmpl-${serial}`;
}

function envelope(serial: number, object: string, choice: object, usage?: object): string {
  const choices = [{ index: 0, ...choice }];
  return JSON.stringify({ id: replyId(serial), object, created: 1_790_000_000, model: MODEL, choices, usage });
}

function completion(serial: number, message: object, reason: string): Reply {
  const choice = { message: { role: 'assistant', ...message }, finish_reason: reason };
  return { pieces: [envelope(serial, 'chat.completion', choice, USAGE)] };
}

function* events(serial: number, count: number): Generator<string> {
  const event = (choice: object, usage?: object): string =>
    `data: ${envelope(serial, 'chat.completion.chunk', choice, usage)}\n\n`;
  for (let index = 0; index < count; index++) {
    const content = index === 0 ? `${serial}:` : ANSWER.slice(index % 200, (index % 200) + 5);
    yield event({ delta: { content }, finish_reason: null });
  }
  yield `${event({ delta: {}, finish_reason: 'stop' }, USAGE)}data: [DONE]\n\n`;
}
