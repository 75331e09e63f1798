import type { Command } from 'commander';
import { grantSymptoms } from '../operator/orders.ts';
import { GRANTABLE_CODES } from '../policy/rules/index.ts';
import { configOption, durationArgument, examples, jsonOption } from './shared.ts';
import { formatMoment, printLines } from './terminal.ts';
import { describeFamily, noteStandingStops, printOutcomeJson, SESSION_HELP, withLedger } from './with-ledger.ts';

interface GrantOptions {
  readonly symptoms: readonly string[];
  readonly duration: number;
  readonly reason: string;
  readonly json?: true;
}

export function register(program: Command): void {
  program
    .command('grant')
    .description("turn some of a session's symptoms into warnings for a while")
    .argument('<id>', SESSION_HELP)
    .requiredOption('--symptoms <codes...>', `one or more of ${GRANTABLE_CODES.join(', ')}`)
    .requiredOption('--duration <time>', 'how long, at most 24h', durationArgument)
    .requiredOption('--reason <text>', 'why, for the receipt')
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText(
      'after',
      examples('uhaa grant k3f9 --symptoms loop,wall_clock --duration 1h --reason "polling a build"'),
    )
    .action(grant);
}

function grant(id: string, options: GrantOptions, command: Command): Promise<void> {
  const symptoms = options.symptoms.flatMap((list) => list.toLowerCase().match(/[^\s,]+/g) ?? []);
  return withLedger(command, async (store) => {
    const outcome = await grantSymptoms(store, id, { symptoms, durationMs: options.duration, reason: options.reason });
    const { grant } = outcome;
    if (options.json) printOutcomeJson(outcome, { grant });
    else {
      await printLines([
        `Granted ${grant.symptoms.join(', ')} to ${describeFamily(outcome)} until ${formatMoment(grant.expiresAt)}.`,
        `To end it sooner: uhaa revoke ${grant.id}`,
      ]);
    }
    await noteStandingStops(store, outcome);
  });
}
