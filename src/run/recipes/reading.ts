// Reads an agent's configuration, from its files or by running it.
import { readFileSync } from 'node:fs';
import spawn from 'cross-spawn';
import { type ParseError, parse as parseJsonc } from 'jsonc-parser';
import { errorCode, UsageError, UserError } from '../../base/errors.ts';
import type { Environment } from '../../config/sources.ts';
import type { Program } from './launchers.ts';

export type Fields = Readonly<Record<string, unknown>>;

/** Long enough for a launcher such as `npx` to download the agent first. */
const ANSWER_MS = 120_000;
const LONGEST_ANSWER = 64 * 1024 ** 2;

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

/** JSON with comments and trailing commas, which agents allow in their settings. */
export function parseJson(text: string): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parseJsonc(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors.length > 0) throw new SyntaxError('not valid JSON');
  return value;
}

/** For JSON that is not in a file. `source` names it in the error. */
export function jsonIn(source: string, text: string): Fields {
  try {
    return fieldsAt(parseJson(text));
  } catch {
    throw new UsageError(`${source} is not valid JSON; correct it and run again`);
  }
}

/** Reads a settings file, or returns `{}` if there is none. An unreadable file stops the run, since it may name a provider. */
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

export function ask(
  { program, env }: { program: Program; env: Environment },
  ...args: string[]
): Promise<ProgramOutput> {
  const [command, ...lead] = program;
  // On Windows, npm installs a program as a `.cmd` file, which Node will not start by itself.
  const child = spawn(command, [...lead, ...args], { env, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  return new Promise((resolve) => {
    const end = (ok: boolean, error?: Error): void => {
      clearTimeout(timer);
      resolve({ found: errorCode(error) !== 'ENOENT', ok, ...output });
    };
    // Close the pipes too, because a grandchild process may keep them open after the child is killed.
    const giveUp = (): void => {
      child.kill('SIGKILL');
      child.stdout?.destroy();
      child.stderr?.destroy();
    };
    const timer = setTimeout(giveUp, ANSWER_MS);
    for (const name of ['stdout', 'stderr'] as const) {
      child[name]?.setEncoding('utf8').on('data', (text: string) => {
        output[name] += text;
        if (output[name].length > LONGEST_ANSWER) giveUp();
      });
    }
    child.on('error', (error) => end(false, error)).on('close', (code) => end(code === 0));
  });
}

export function notInstalled(command: string): UserError {
  return new UserError(`"${command}" was not found; install it, or give its full path`);
}
