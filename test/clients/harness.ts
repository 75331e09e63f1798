// Runs a real agent in a scratch home with an empty environment, against a scripted model.
import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import type { Answer } from '../support/agent.ts';
import { type CliResult, scratchHome } from '../support/cli.ts';
import { type Received, sendReply, startModelServer } from '../support/model-server.ts';
import { askedOf, scriptedReply } from '../support/wire.ts';
import type { RealAgent } from './agents.ts';

export const AGENTS_PATH = [process.env.UHAA_AGENTS, process.env.PATH].filter(Boolean).join(delimiter);
export const AGENT_MS = 120_000;
/** How the side request begins in which Qwen Code writes up memories. It is the only one that offers a shell. */
const QWEN_MEMORY = 'Managed memory has';
/** For a title or a memory. Gemini CLI asks which model to use, and asks again until the answer has these fields. */
const ASIDE = '{"complexity_reasoning": "Aside.", "complexity_score": 90}';

export function argumentsFor({ task, promptFlag }: RealAgent, prompt: string, more: readonly string[] = []): string[] {
  return [...task, ...more, ...(promptFlag ? [promptFlag] : []), prompt];
}

export function finishing({ finish }: RealAgent, text: string): Answer {
  return finish?.(text) ?? { text };
}

/** A home in which the agent's provider is `url`, and a folder for it to work in. */
export function install(agent: RealAgent, url: string, timeout = AGENT_MS) {
  const home = scratchHome();
  const cwd = join(home, 'work');
  mkdirSync(cwd);
  for (const [name, content] of Object.entries(agent.files?.(url) ?? {})) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  const env = {
    PATH: AGENTS_PATH,
    HOME: home,
    SHELL: '/bin/bash',
    LANG: 'C.UTF-8',
    DO_NOT_TRACK: '1',
    npm_config_offline: 'true',
    AWS_EC2_METADATA_DISABLED: 'true',
    METADATA_SERVER_DETECTION: 'none',
    ...agent.env,
    ...agent.pointAt?.(url),
  };
  const run = (command: string, ...args: string[]) =>
    new Promise<CliResult>((resolve, reject) => {
      execFile(command, args, { cwd, env, timeout, killSignal: 'SIGKILL' }, (error, stdout, stderr) => {
        if (error?.code === 'ENOENT') reject(new Error(`${command} is on neither UHAA_AGENTS nor PATH`));
        resolve({ code: error ? Number(error.code ?? Number.NaN) : 0, stdout, stderr });
      }).stdin?.end();
    });
  return { home, cwd, env, run };
}

/** `answer` is for the turns of the task, numbered from 1. */
export async function startScriptedModel(agent: RealAgent, answer: (turn: number) => Answer) {
  const turns: (Received & { model: string })[] = [];
  const server = await startModelServer((received, response) => {
    const asked = received.method === 'POST' && askedOf(received.url, received.body);
    if (!asked) return response.writeHead(404).end();
    const { name, model, stream } = asked;
    const isTask = received.body.includes(agent.acts.offer) && !received.body.includes(QWEN_MEMORY);
    const script = isTask ? answer(turns.push({ ...received, model })) : { text: ASIDE };
    const id = `reply-${server.received.length}`;
    return sendReply(response, scriptedReply(name, { id, model, stream, text: '', ...script }));
  });
  return { ...server, turns };
}

/** The standalone plugin's processes on this home. Linux only. */
export function governorsOf(home: string): string[] {
  return readdirSync('/proc').filter((id) => {
    try {
      const [command, env] = ['cmdline', 'environ'].map((file) =>
        readFileSync(`/proc/${id}/${file}`, 'utf8').split('\0'),
      );
      return command.includes('govern') && env.includes(`UHAA_HOME=${home}`);
    } catch {
      return false;
    }
  });
}
