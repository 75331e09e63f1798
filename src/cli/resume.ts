import type { Command } from 'commander';
import { printable } from '../base/text.ts';
import { liftHaltOn, readControls } from '../operator/controls.ts';
import { resumeSession } from '../operator/orders.ts';
import { outcomeView } from '../operator/views.ts';
import type { Store } from '../store/store.ts';
import { clientOption, configOption, examples, jsonOption, printJson } from './shared.ts';
import { printLines, printNote } from './terminal.ts';
import { describeFamily, haltLines, noteStandingStops, SESSION_HELP, scopeOf, withLedger } from './with-ledger.ts';

export function register(program: Command): void {
  program
    .command('resume')
    .description("lift a session's stop and reset its budget, or lift an emergency stop")
    .argument('[id]', SESSION_HELP)
    .option('--all', 'lift "kill --all"; a session or client that was stopped separately stays stopped')
    .addOption(clientOption('lift "kill --client"'))
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa resume k3f9'))
    .action(resume);
}

function resume(
  id: string | undefined,
  options: { all?: true; client?: string; json?: true },
  command: Command,
): Promise<void> {
  const client = scopeOf(id, options);
  return withLedger(command, async (store) => {
    if (client !== undefined) return lift(store, client, options.json);
    const outcome = await resumeSession(store, id ?? '');
    const { declined } = outcome;
    if (options.json) printJson(outcomeView(outcome, { resumed: !declined, declined }));
    else if (!declined) await printLines([`Resumed ${describeFamily(outcome)}. Its budget starts again from zero.`]);
    if (declined) printNote(`Nothing was changed in ${describeFamily(outcome)}. ${declined}`);
    else await noteStandingStops(store, outcome);
  });
}

async function lift(store: Store, client: string | null, json: boolean | undefined): Promise<void> {
  const outcome = await liftHaltOn({ store, controls: await readControls(store) }, client);
  if (json) return printJson(outcome);
  const who = client === null ? 'all traffic' : `client ${printable(client)}`;
  await printLines([
    outcome.changed ? `Lifted the emergency stop of ${who}.` : `There was no emergency stop of ${who}.`,
    ...haltLines(outcome.halts),
  ]);
}
