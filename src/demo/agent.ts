import { MODEL, type Role } from './cast.ts';
import type { Message } from './model.ts';

export type Happening =
  | { readonly type: 'call'; readonly tool: string; readonly subject: string; readonly result: string }
  | { readonly type: 'note'; readonly text: string; readonly withheld: string }
  | { readonly type: 'answer'; readonly text: string }
  /** Narration that follows the agent's work. */
  | { readonly type: 'aside'; readonly text: string }
  /** `withheld` is what the script had the model say, which the agent never saw. */
  | { readonly type: 'refusal'; readonly text: string; readonly withheld: string | undefined };

const TOOLS = ['bash', 'read', 'edit'].map((name) => ({ type: 'function', function: { name } }));

/** Ends the demo's agent even if the proxy fails to stop it. */
const MOST_STEPS = 12;

/** Works on a task through the proxy as an agent does, except that it executes nothing. */
export async function* play(role: Role, proxyUrl: string): AsyncGenerator<Happening> {
  const messages: Message[] = [{ role: 'user', content: role.task }];
  for (let step = 0; step < MOST_STEPS; step++) {
    const response = await fetch(`${proxyUrl}/v1/chat/completions`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'user-agent': 'scripted', 'x-uhaa-session': role.name },
      body: JSON.stringify({ model: MODEL, messages, tools: TOOLS }),
    });
    if (!response.ok) throw new Error(`the proxy answered ${response.status}: ${await response.text()}`);
    const [{ message }] = ((await response.json()) as { choices: [{ message: Message }] }).choices;
    const code = response.headers.get('x-uhaa-refusal');
    const call = message.tool_calls?.[0];
    const scripted = subjectOf(role.move(step).call?.arguments);
    if (!call) {
      const text = message.content ?? '';
      const withheld = code === 'guard_block' ? scripted : undefined;
      yield code ? { type: 'refusal', text, withheld } : { type: 'answer', text };
      return;
    }
    const subject = subjectOf(JSON.parse(call.function.arguments));
    const note = /^echo '(.*)'$/.exec(subject)?.[1];
    const result = note ?? role.result(step);
    messages.push(message, { role: 'tool', tool_call_id: call.id, content: result });
    if (note) yield { type: 'note', text: note, withheld: scripted };
    else yield { type: 'call', tool: call.function.name, subject, result };
  }
}

function subjectOf(callArguments: object | undefined): string {
  return Object.values(callArguments ?? {}).join(' ');
}
