import type { Command } from 'commander';
import { revokeGrant } from '../operator/grants.ts';
import { coverOf } from '../operator/standing.ts';
import { configOption, examples, jsonOption, printJson } from './shared.ts';
import { printLines } from './terminal.ts';
import { withLedger } from './with-ledger.ts';

export function register(program: Command): void {
  program
    .command('revoke')
    .description('end a grant')
    .argument('<grant>', "the grant's id, or a unique start of it")
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa revoke g5d41402abc'))
    .action(revoke);
}

function revoke(id: string, options: { json?: true }, command: Command): Promise<void> {
  return withLedger(command, async (store) => {
    const outcome = await revokeGrant(store, id);
    if (options.json) return printJson(outcome);
    const { grant, revoked } = outcome;
    const which = `${grant.id} (${coverOf(grant)} for ${grant.session})`;
    await printLines([revoked ? `Revoked grant ${which}.` : `Grant ${which} had already ended.`]);
  });
}
