import type { Command } from 'commander';
import { resumeSession } from '../operator/orders.ts';
import { configOption, examples, jsonOption } from './shared.ts';
import { printLines } from './terminal.ts';
import { describeFamily, noteStandingStops, printOutcomeJson, SESSION_HELP, withLedger } from './with-ledger.ts';

export function register(program: Command): void {
  program
    .command('resume')
    .description("lift a session's stop and start its allowance afresh")
    .argument('<id>', SESSION_HELP)
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa resume k3f9'))
    .action(resume);
}

function resume(id: string, options: { json?: true }, command: Command): Promise<void> {
  return withLedger(command, async (store) => {
    const outcome = await resumeSession(store, id);
    const { declined } = outcome;
    if (options.json) printOutcomeJson(outcome, { resumed: !declined, declined });
    else if (!declined) await printLines([`Resumed ${describeFamily(outcome)}, with a fresh allowance.`]);
    if (declined) process.stderr.write(`Nothing was changed in ${describeFamily(outcome)}. ${declined}\n`);
    else await noteStandingStops(store, outcome);
  });
}
