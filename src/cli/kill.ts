import type { Command } from 'commander';
import { printable } from '../base/text.ts';
import { killSession } from '../operator/orders.ts';
import { configOption, examples, jsonOption } from './shared.ts';
import { printLines } from './terminal.ts';
import { certificateLines, describeFamily, printOutcomeJson, SESSION_HELP, withLedger } from './with-ledger.ts';

export function register(program: Command): void {
  program
    .command('kill')
    .description('stop a session and its sub-agents, in either mode')
    .argument('<id>', SESSION_HELP)
    .requiredOption('--reason <text>', 'why, for the receipt and for the agent')
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa kill k3f9 --reason "editing the wrong repository"'))
    .action(kill);
}

function kill(id: string, options: { reason: string; json?: true }, command: Command): Promise<void> {
  return withLedger(command, async (store, { home }) => {
    const outcome = await killSession(store, home, id, options.reason);
    const { certificate, saved } = outcome;
    if ('problem' in saved) process.stderr.write(`The certificate was not saved: ${printable(saved.problem, 500)}\n`);
    if (options.json) return printOutcomeJson(outcome, { certificate: certificate ?? null });
    await printLines([
      `Killed ${describeFamily(outcome)}.`,
      ...(certificate ? ['', ...certificateLines(certificate)] : []),
      ...('file' in saved ? ['', `Saved as ${saved.file}`] : []),
    ]);
  });
}
