import type { Command } from 'commander';
import { UsageError } from '../base/errors.ts';
import { grantSymptoms } from '../operator/grants.ts';
import { coverOf } from '../operator/standing.ts';
import { outcomeView } from '../operator/views.ts';
import { GRANTABLE_CODES } from '../policy/rules/index.ts';
import { configOption, durationArgument, examples, jsonOption, printJson } from './shared.ts';
import { formatMoment, printLines } from './terminal.ts';
import { describeFamily, noteStandingStops, SESSION_HELP, withLedger } from './with-ledger.ts';

interface GrantOptions {
  readonly symptoms?: readonly string[];
  readonly guards?: readonly string[];
  readonly once?: true;
  readonly call?: string;
  readonly duration?: number;
  readonly reason?: string;
  readonly json?: true;
}

export function register(program: Command): void {
  program
    .command('grant')
    .description("allow a withheld call, or lift some of a session's guards or rules for a time")
    .argument('<id>', SESSION_HELP)
    .option('--guards <names...>', 'the guards to lift, as a refusal names them')
    .option('--once', 'let the withheld call through once, and no other')
    .option('--call <id>', "with --once, the call's id from its refusal (required if several were withheld)")
    .option(
      '--symptoms <codes...>',
      `the rules that should only warn: ${GRANTABLE_CODES.join(', ')} (guard_block means every guard)`,
    )
    .option('--duration <time>', 'how long, at most 24h (default with --guards or --once: 1h)', durationArgument)
    .option('--reason <text>', 'why; it is shown in `uhaa logs`')
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText(
      'after',
      examples(
        'uhaa grant k3f9 --guards git-hard-reset --once',
        'uhaa grant k3f9 --symptoms loop,wall_clock --duration 1h --reason "polling a build"',
      ),
    )
    .action(grant);
}

function grant(id: string, options: GrantOptions, command: Command): Promise<void> {
  const { once, call, duration: durationMs, reason } = options;
  const [symptoms, guards] = [options.symptoms, options.guards].map((lists) =>
    lists?.flatMap((list) => list.toLowerCase().match(/[^\s,]+/g) ?? []),
  );
  if (!symptoms && !guards) throw new UsageError('name what to grant, with --guards or --symptoms');
  const missing = (['duration', 'reason'] as const).find((flag) => options[flag] === undefined);
  if (missing && !guards && !once) throw new UsageError(`--${missing} is required with --symptoms`);
  return withLedger(command, async (store) => {
    const outcome = await grantSymptoms(store, id, { symptoms, guards, once, call, durationMs, reason });
    const { grant } = outcome;
    if (options.json) printJson(outcomeView(outcome, { grant }));
    else {
      await printLines([
        `Granted ${describeFamily(outcome)} an exception from ${coverOf(grant)}, until ${formatMoment(grant.expiresAt)}.`,
        `To end it sooner: uhaa revoke ${grant.id}`,
      ]);
    }
    await noteStandingStops(store, outcome);
  });
}
