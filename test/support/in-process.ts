import { PassThrough, Writable } from 'node:stream';

type Environment = Record<string, string | undefined>;

interface Surroundings {
  readonly cwd: string;
  readonly env: Environment;
  readonly input: string | Buffer;
}

let lastCommand: Promise<unknown> = Promise.resolve();

/** Runs a command line in this process. Commands take turns, because each borrows the whole of `process`. */
export function runInProcess(args: readonly string[], surroundings: Surroundings) {
  const result = lastCommand.then(() => run(args, surroundings));
  lastCommand = result.catch(() => {});
  return result;
}

async function run(args: readonly string[], { cwd, env, input }: Surroundings) {
  const { runProgram } = await import('../../src/cli/program.ts');
  const output = { stdout: '', stderr: '' };
  const collect = (name: keyof typeof output) =>
    new Writable({
      write(chunk, _encoding, done) {
        output[name] += chunk;
        done();
      },
    });
  const streams = { stdin: new PassThrough().end(input), stdout: collect('stdout'), stderr: collect('stderr') };
  const before = { cwd: process.cwd(), env: { ...process.env }, properties: Object.getOwnPropertyDescriptors(process) };

  try {
    process.chdir(cwd);
    setEnvironment(env);
    for (const [name, value] of Object.entries(streams)) Object.defineProperty(process, name, { value });
    await runProgram(args);
    return { code: Number(process.exitCode ?? 0), ...output };
  } finally {
    process.exitCode = undefined;
    for (const name of Object.keys(streams)) Object.defineProperty(process, name, before.properties[name]);
    setEnvironment(before.env);
    process.chdir(before.cwd);
  }
}

/** Changes the real environment. `os.homedir` would not see an object that was assigned to `process.env`. */
function setEnvironment(env: Environment): void {
  for (const name of Object.keys(process.env)) delete process.env[name];
  for (const [name, value] of Object.entries(env)) if (value !== undefined) process.env[name] = value;
}
