import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Pool } from 'undici';
import type { Run } from './runs.ts';

export interface Played {
  readonly run: Run;
  /** The first step that a loop stop kept from the model. */
  readonly stoppedAt: number | undefined;
  readonly hadCallWithheld: boolean;
}

/** Tells the scripted model which run and which message to answer with. */
const CUE = 'x-cue';

export async function startModel(runs: readonly Run[]): Promise<Server> {
  const server = createServer((request, response) => {
    const [run = 0, index = 0] = String(request.headers[CUE]).split(' ').map(Number);
    const message = runs[run]?.messages[index];
    const choice = { index: 0, message, finish_reason: message?.tool_calls ? 'tool_calls' : 'stop' };
    const reply = { id: `${run}-${index}`, object: 'chat.completion', model: 'recorded', choices: [choice] };
    request.resume().on('end', () => response.setHeader('content-type', 'application/json').end(JSON.stringify(reply)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

/** A request for each assistant message, with no session header. After a withheld call it goes on as recorded. */
export async function play(proxy: Pool, run: Run, number: number): Promise<Played> {
  const names = new Set(run.messages.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => call.function.name)));
  const tools = [...names].map((name) => ({ type: 'function', function: { name } }));
  const head = `{"model":"recorded",${tools.length > 0 ? `"tools":${JSON.stringify(tools)},` : ''}"messages":[`;
  const history: Buffer[] = [Buffer.from(head)];
  let hadCallWithheld = false;
  let step = 0;

  for (const [index, message] of run.messages.entries()) {
    if (message.role === 'assistant') {
      const { statusCode, headers, body } = await proxy.request({
        method: 'POST',
        path: '/v1/chat/completions',
        headers: { 'content-type': 'application/json', [CUE]: `${number} ${index}` },
        body: Buffer.concat([...history, Buffer.from(']}')]),
      });
      const text = await body.text();
      const refusal = headers['x-uhaa-refusal'];
      const reachedModel = text.includes(`"id":"${number}-${index}"`);
      if (refusal === 'loop' && /The session (?:is stopped|keeps looping)/.test(text)) {
        return { run, stoppedAt: step, hadCallWithheld };
      }
      if (statusCode !== 200 || (!refusal && !reachedModel)) throw new Error(`${run.id}, step ${step}: ${text}`);
      hadCallWithheld ||= refusal === 'guard_block';
      step++;
    }
    history.push(Buffer.from((index > 0 ? ',' : '') + JSON.stringify(message)));
  }
  return { run, stoppedAt: undefined, hadCallWithheld };
}
