import { readFileSync } from 'node:fs';
import { answering } from '../support/agent.ts';
import { type CliOptions, spawnUhaa } from '../support/cli.ts';
import { startModelServer } from '../support/model-server.ts';

/** `ask` posts to the base URL in a variable, as an SDK would, and answers the reply's body. */
const PRELUDE = `
const env = process.env;
const ask = async (base = env.OPENAI_BASE_URL, path = '/chat/completions', more = {}, key = 'agent-key') => {
  const body = JSON.stringify({ model: 'tiny', stream: false, messages: [{ role: 'user', content: 'hi' }], ...more });
  const reply = await fetch(base + path, { method: 'POST', headers: { authorization: 'Bearer ' + key }, body });
  return reply.json();
};
const idle = () => setInterval(() => {}, 1000);
`;

/** Runs a few lines of JavaScript as the agent. */
export function runScript(script: string, flags: string[] = [], options: CliOptions = {}) {
  return spawnUhaa(['run', ...flags, '--', process.execPath, '--input-type=module', '-e', PRELUDE + script], options);
}

export function startModel(answer: Parameters<typeof answering>[0] = () => ({})) {
  return startModelServer(answering(answer));
}

export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    // In a container, nobody may reap an orphan.
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
