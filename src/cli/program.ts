import { Command, CommanderError } from 'commander';
import { UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { VERSION } from '../base/version.ts';
import { nearest } from '../config/nearest.ts';
import { COMMANDS } from './commands.ts';
import { stopWhenNpmDoes } from './npm-parent.ts';
import { configOption, EXIT, examples, policyOption, settingSources, upstreamOption } from './shared.ts';

const EXIT_CODES = `
Exit codes:
  ${EXIT.ok}  done
  ${EXIT.failure}  the command failed, a check failed, or "guard" would block
  ${EXIT.usage}  a bad command line or setting
  ${EXIT.stopped}  "run" stopped the agent`;

function createProgram(): Command {
  return new Command('uhaa')
    .description('A governing reverse proxy for model servers. With no command, it starts the proxy.')
    .version(VERSION)
    .addOption(upstreamOption())
    .option('--mode <mode>', 'observe, which only records (the default), or enforce')
    .option('--host <address>', 'the address to listen on (default: 127.0.0.1)')
    .option('--port <number>', 'the port to listen on, or 0 for a spare one (default: 11435)')
    .addOption(policyOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa', 'uhaa --upstream localhost:8080 --mode enforce'))
    .addHelpText('after', EXIT_CODES)
    .enablePositionalOptions()
    .passThroughOptions()
    .exitOverride();
}

async function serveByDefault(program: Command): Promise<void> {
  const [word] = program.args;
  if (word !== undefined) {
    const meant = nearest(word, Object.keys(COMMANDS));
    const hint = meant ? `did you mean "${meant}"?` : 'give none to serve, or see "uhaa --help"';
    throw new UsageError(`unknown command "${printable(word, 40)}"; ${hint}`);
  }
  const { serve } = await import('./serve.ts');
  stopWhenNpmDoes();
  await serve(settingSources(program));
}

async function dispatch(args: readonly string[]): Promise<void> {
  const program = createProgram();
  const all = Object.entries(COMMANDS);
  const named = all.filter(([name]) => args.includes(name));
  const listsAll = named.length === 0 && args.some((arg) => ['help', '--help', '-h'].includes(arg));
  for (const [, load] of listsAll ? all : named) (await load()).register(program);
  // These are set last, because the commands would otherwise inherit them.
  program.allowExcessArguments().helpCommand(true);
  await program.action(() => serveByDefault(program)).parseAsync(args, { from: 'user' });
}

function exitCodeFor(error: unknown): number {
  // Commander has already printed its message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  if (!(error instanceof UserError)) throw error;
  process.stderr.write(`error: ${printable(error.message.replace(/\s*\n\s*/g, ' '), 2000)}\n`);
  return error instanceof UsageError ? EXIT.usage : EXIT.failure;
}

/** Runs one command line. A failure that the user can fix is printed, and sets `process.exitCode`. */
export async function runProgram(args: readonly string[]): Promise<void> {
  try {
    await dispatch(args);
  } catch (error) {
    process.exitCode = exitCodeFor(error);
  }
}
