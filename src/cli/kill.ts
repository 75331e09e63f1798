import type { Command } from 'commander';
import { UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import { EMERGENCY, type HaltOutcome, type OrderContext, orderHalt } from '../operator/controls.ts';
import { checkedReason, killSession, killUnseen } from '../operator/orders.ts';
import { outcomeView } from '../operator/views.ts';
import { SHORTEST_PREFIX } from '../store/controls/control.ts';
import { faultOf, StoreError } from '../store/sql/sql.ts';
import { clientOption, configOption, examples, jsonOption, printJson } from './shared.ts';
import { printLines } from './terminal.ts';
import {
  certificateLines,
  describeFamily,
  haltLines,
  noteUnstored,
  SESSION_HELP,
  scopeOf,
  settingsDespiteFaults,
  storeOption,
  withOrderContext,
} from './with-ledger.ts';

interface KillOptions {
  readonly reason?: string;
  readonly all?: true;
  readonly client?: string;
  readonly json?: true;
}

export function register(program: Command): void {
  program
    .command('kill')
    .description('stop a session and its sub-agents, a client, or everything, even in observe mode')
    .argument('[id]', SESSION_HELP)
    .option('--reason <text>', 'why; it is logged and the agent is told (required for a session)')
    .option('--all', 'stop all traffic, new sessions included')
    .addOption(clientOption("stop this client's traffic, new sessions included"))
    .addOption(jsonOption())
    .addOption(configOption())
    .addOption(storeOption())
    .addHelpText('after', examples('uhaa kill k3f9 --reason "editing the wrong repository"', 'uhaa kill --all'))
    .action(kill);
}

async function kill(id: string | undefined, options: KillOptions, command: Command): Promise<void> {
  const client = scopeOf(id, options);
  if (client === undefined && options.reason === undefined)
    throw new UsageError("required option '--reason <text>' not specified");
  const reason = checkedReason(options.reason ?? EMERGENCY);
  const settings = await settingsDespiteFaults(command);
  if (client === undefined)
    return withOrderContext(settings, (context) => killOne(context, settings, id ?? '', reason, options), 'command');
  const order = (context: OrderContext): Promise<HaltOutcome> => orderHalt(context, settings, client, reason);
  const outcome = await withOrderContext(settings, order, 'command').catch((error: unknown) => {
    if (faultOf(error) !== 'absent') throw error;
    process.stderr.write(
      `No proxy has used the ledger of ${printable(settings.home, 500)}. If one is running, it is NOT stopped: give its UHAA_HOME or --config.\n`,
    );
    return withOrderContext(settings, order);
  });
  noteUnstored(outcome);
  if (options.json) printJson(outcome);
  else await printLines(haltLines(outcome.halts));
}

async function killOne(
  context: OrderContext,
  { home }: Settings,
  id: string,
  reason: string,
  { json }: KillOptions,
): Promise<void> {
  if (context.store instanceof StoreError) {
    const enacted = await killUnseen(context, id, reason);
    noteUnstored(enacted);
    if (json) return printJson({ session: { id }, certificate: null, ...enacted });
    const byId = id.length < SHORTEST_PREFIX ? '' : ', or whose id starts with that';
    await printLines([`Killed the session that is named "${printable(id)}"${byId}, if there is one.`]);
    return;
  }
  const outcome = await killSession(context.store, home, id, reason, context);
  const { certificate, saved, unstored } = outcome;
  noteUnstored(outcome);
  if ('problem' in saved) process.stderr.write(`The stop report was not saved: ${printable(saved.problem, 500)}\n`);
  if (json) return printJson(outcomeView(outcome, { certificate: certificate ?? null, unstored }));
  await printLines([
    `Killed ${describeFamily(outcome)}.`,
    ...(certificate ? ['', ...certificateLines(certificate)] : []),
    ...('file' in saved ? ['', `Saved as ${saved.file}`] : []),
  ]);
}
