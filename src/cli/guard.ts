import { once } from 'node:events';
import { homedir } from 'node:os';
import type { Command } from 'commander';
import { UsageError } from '../base/errors.ts';
import { asObject, parseJson } from '../base/json.ts';
import { judgeCommand } from '../guard/index.ts';
import type { GuardPlace } from '../guard/types.ts';
import type { Policy } from '../policy/policy.ts';
import { configOption, EXIT, examples, jsonOption, policyOption, printJson, readSettings } from './shared.ts';

const MALFORMED = 'expected a JSON object with a string "command", and optionally "cwd" and "home"';

interface Ruling {
  readonly verdict: 'block' | 'pass';
  readonly guard: string | null;
  readonly reason?: string;
  readonly safer_way?: string;
  /** Why the command was not analysed. */
  readonly warning?: string;
}

function rule(command: string, policy: Policy, place: GuardPlace): Ruling {
  const result = judgeCommand(command, policy, place);
  if (result.verdict === 'pass') return { verdict: 'pass', guard: null };
  if (result.verdict === 'unanalysed') return { ...unjudged(policy), warning: result.reason };
  return { verdict: 'block', guard: result.guard, reason: result.reason, safer_way: result.saferWay };
}

function unjudged(policy: Policy): Ruling {
  return { verdict: policy.onError === 'closed' ? 'block' : 'pass', guard: null };
}

function explain({ verdict, guard, reason, safer_way, warning }: Ruling): void {
  if (warning) process.stderr.write(`warning: ${warning}\n`);
  if (verdict === 'pass') process.stdout.write('pass\n');
  else if (guard) process.stdout.write(`block (${guard}): ${reason}\nSafer: ${safer_way}\n`);
  else process.stdout.write('block: policy.on_error is closed\n');
}

/** Only a line feed ends a line. `node:readline` also takes characters that JSON allows inside a string. */
async function* inputLines(): AsyncGenerator<string> {
  let partial = '';
  for await (const chunk of process.stdin.setEncoding('utf8')) {
    const [first, ...rest] = String(chunk).split('\n');
    const lines = [partial + first, ...rest];
    partial = lines.pop() ?? '';
    yield* lines;
  }
  if (partial !== '') yield partial;
}

function readLine(line: string): { command: string; place: GuardPlace } | undefined {
  const { command, cwd, home } = asObject(parseJson(line.trim()));
  const text = (value: unknown): string | undefined => (typeof value === 'string' ? value : undefined);
  return typeof command === 'string' ? { command, place: { cwd: text(cwd), home: text(home) } } : undefined;
}

async function judgeLines(policy: Policy, own: GuardPlace): Promise<void> {
  let number = 0;
  for await (const line of inputLines()) {
    number++;
    const input = readLine(line);
    const { verdict, guard, warning } = input
      ? rule(input.command, policy, { ...own, ...input.place })
      : unjudged(policy);
    if (!input) {
      process.stderr.write(`error: line ${number}: ${MALFORMED}\n`);
      process.exitCode = EXIT.failure;
    }
    const output = JSON.stringify({ verdict, guard, warning, error: input ? undefined : MALFORMED });
    // A closed pipe means that the reader has seen enough.
    if (!process.stdout.write(`${output}\n`) && !(await once(process.stdout, 'drain').catch(() => false))) return;
  }
}

export function register(program: Command): void {
  program
    .command('guard')
    .description('say whether the guard would block a shell command, without running it')
    .argument('[command]', 'the whole command, in quotes')
    .option('--jsonl', 'read {command, cwd, home} lines from stdin, and print {verdict, guard} for each')
    .addOption(jsonOption())
    .addOption(policyOption())
    .addOption(configOption())
    .addHelpText('after', examples("uhaa guard 'git push --force'", 'uhaa guard --jsonl < commands.jsonl'))
    .action(async (text: string | undefined, options: { jsonl?: boolean; json?: boolean }, command: Command) => {
      if ((text === undefined) !== Boolean(options.jsonl)) {
        throw new UsageError(`give either one command in quotes, as in "uhaa guard 'git status'", or --jsonl`);
      }
      const { policy, home, configFile } = await readSettings(command);
      const own = { uhaaHome: home, configFile, hermesHome: process.env.HERMES_HOME };
      if (text === undefined) return judgeLines(policy, own);
      const ruling = rule(text, policy, { ...own, cwd: process.cwd(), home: homedir() });
      if (options.json) printJson(ruling);
      else explain(ruling);
      if (!options.json && ruling.guard === 'secrets-env' && policy.mask) {
        process.stdout.write('Only the Hermes hook blocks this. The proxy allows it, and masks the secrets.\n');
      }
      if (ruling.verdict === 'block') process.exitCode = EXIT.failure;
    });
}
