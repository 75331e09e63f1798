// What an agent's own files, and the agent itself, say about its set-up.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { parse as parseYaml } from 'yaml';
import { errorCode, UserError } from '../../base/errors.ts';
import type { Environment } from '../../config/sources.ts';

export type Fields = Readonly<Record<string, unknown>>;

const ANSWER_MS = 30_000;
const STRING_OR_COMMENT = /("(?:[^"\\]|\\.)*")|\/\/.*|\/\*[\s\S]*?\*\//g;

export function fieldsAt(value: unknown, ...path: string[]): Fields {
  const found = valueAt(value, path);
  return typeof found === 'object' && found !== null ? (found as Fields) : {};
}

export function textAt(value: unknown, ...path: string[]): string | undefined {
  const found = valueAt(value, path);
  return typeof found === 'string' && found !== '' ? found : undefined;
}

function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce((inside, key) => (inside as Fields | undefined)?.[key], value);
}

/** With comments and trailing commas, as agents allow. */
export function parseJson(text: string): unknown {
  return parseYaml(text.replace(STRING_OR_COMMENT, '$1').trim(), { uniqueKeys: false, logLevel: 'error' });
}

export function parseDotenv(text: string): Fields {
  const lines = text.matchAll(/^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*["']?([^\s"'#]*)/gm);
  return Object.fromEntries([...lines].map(([, name, value]) => [name, value]));
}

/** Empty if there is no such file. One that cannot be read stops the run, since it may name a provider. */
export function readFields(file: string, parse: (text: string) => unknown): Fields {
  try {
    return fieldsAt(parse(readFileSync(file, 'utf8').replace(/^\uFEFF/, '')));
  } catch (error) {
    // A virtual environment is often a folder named `.env`.
    if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes(errorCode(error) ?? '')) return {};
    // A parser's message quotes the file, which may hold a key.
    throw new UserError(`${file} cannot be read (${errorCode(error) ?? 'bad syntax'}); correct it and run again`);
  }
}

export interface ProgramOutput {
  readonly found: boolean;
  readonly ok: boolean;
  readonly stdout: string;
  readonly stderr: string;
}

export function ask(program: { command: string; env: Environment }, ...args: string[]): Promise<ProgramOutput> {
  const options = { env: program.env, timeout: ANSWER_MS, killSignal: 'SIGKILL', maxBuffer: 64 * 1024 ** 2 } as const;
  return new Promise((resolve) => {
    const child = execFile(program.command, args, options, (error, stdout, stderr) =>
      resolve({ found: errorCode(error) !== 'ENOENT', ok: !error, stdout, stderr }),
    );
    child.stdin?.end();
  });
}

export function notInstalled(command: string): UserError {
  return new UserError(`"${command}" was not found; install it, or give its full path`);
}
