import { spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';
import { splitCommand } from '../../src/hermes/setup/entry.ts';
import { scratchHome, uhaa } from '../support/cli.ts';

export const terminalCall = (command: string) =>
  JSON.stringify({ hook_event_name: 'pre_tool_call', tool_name: 'terminal', tool_input: { command }, cwd: '/work' });

/** A user's machine, with a space and a quote in every path. */
export function scratchMachine(files: Record<string, string | Buffer> = {}) {
  const root = join(scratchHome(), "O'Neil home");
  const env = { PATH: process.env.PATH, HOME: root, UHAA_HOME: `${root}/uhaa`, HERMES_HOME: `${root}/hermes` };
  const path = (name: string) => join(root, name);
  const read = (name: string) => readFileSync(path(name), 'utf8');
  const write = (name: string, content: string | Buffer) => {
    mkdirSync(dirname(path(name)), { recursive: true });
    writeFileSync(path(name), content);
  };
  mkdirSync(root);
  for (const [name, content] of Object.entries(files)) write(name, content);
  const config = () => parse(read('hermes/config.yaml'));
  const entry = () => config().hooks.pre_tool_call.at(-1);

  return {
    env,
    path,
    read,
    write,
    config,
    entry,
    script: () => splitCommand(entry().command)[1] as string,
    hook: (...args: string[]) => uhaa(['hook', 'hermes', ...args], { env }),
    /** Runs the installed command, split by a real shell, in an environment that says nothing of uhaa. */
    answer(input: string) {
      const { status, stdout } = spawnSync('/bin/sh', ['-c', entry().command], { input, env: {}, encoding: 'utf8' });
      return status === 0 ? JSON.parse(stdout) : { status };
    },
    /** Every file, with its content and the time it was written. */
    tree: () =>
      readdirSync(root, { recursive: true, encoding: 'utf8' })
        .filter((name) => statSync(path(name)).isFile())
        .map((name) => [name, read(name), statSync(path(name)).mtimeMs]),
  };
}
