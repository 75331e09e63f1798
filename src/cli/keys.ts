import type { Command } from 'commander';
import { formatSpend } from '../operator/figures.ts';
import { addKey, type KeyView, listKeys, revokeKey, turnKeysOff } from '../operator/keys.ts';
import { configOption, examples, jsonOption, policyOption, printJson, readSettings } from './shared.ts';
import { type Column, tableLines } from './table.ts';
import { printLines } from './terminal.ts';
import { noteUnstored, settingsDespiteFaults, storeOption, withOrderContext } from './with-ledger.ts';

type AddOptions = Partial<Record<'policy' | 'dailyUsd' | 'dailyTokens' | 'monthlyUsd' | 'monthlyTokens', string>> & {
  json?: true;
};

const COLUMNS: readonly Column<KeyView>[] = [
  { title: 'NAME', text: ({ name, stopped }) => (stopped ? `${name} (stopped)` : name), cutTo: 12 },
  { title: 'FROM', text: ({ source }) => (source === 'file' ? 'file' : 'keys add') },
  { title: 'POLICY', text: ({ policy }) => policy ?? "the proxy's" },
  { title: 'TODAY', text: ({ spent, daily }) => formatSpend(spent.daily, daily) },
  { title: 'THIS MONTH', text: ({ spent, monthly }) => formatSpend(spent.monthly, monthly) },
];

export function register(program: Command): void {
  const keys = program
    .command('keys')
    .description('add, list and revoke client keys')
    .addHelpText('after', examples('uhaa keys add alice --monthly-usd 200', 'uhaa keys revoke alice'));
  const action = (name: string, description: string): Command =>
    keys.command(name).description(description).addOption(jsonOption()).addOption(configOption());
  action('add <name>', 'make a key and show it, once; the first turns keys on')
    .addOption(policyOption())
    .option('--daily-usd <dollars>', 'a cap for each UTC day')
    .option('--daily-tokens <count>', 'the same in tokens')
    .option('--monthly-usd <dollars>', 'a cap for each UTC month')
    .option('--monthly-tokens <count>', 'the same in tokens')
    .action(add);
  action('list', "show the keys and the file's clients, with what they have spent").action(list);
  action('revoke <name>', 'end a key; keys stay on').addOption(storeOption()).action(revoke);
  action('off', 'serve without keys again, once all are revoked').action(off);
}

async function add(name: string, options: AddOptions, command: Command): Promise<void> {
  const { policy, dailyUsd, dailyTokens, monthlyUsd, monthlyTokens } = options;
  const terms = {
    name,
    policy,
    daily: { usd: dailyUsd, tokens: dailyTokens },
    monthly: { usd: monthlyUsd, tokens: monthlyTokens },
  };
  const settings = await readSettings(command);
  const flag = (path: readonly PropertyKey[]): string => (path[0] === 'name' ? 'the name' : `--${path.join('-')}`);
  const {
    key,
    turnedKeysOn,
    name: kept,
  } = await withOrderContext(settings, (context) => addKey(context, settings, terms, flag));
  if (options.json) printJson({ name: kept, key });
  else await printLines([key]);
  const notes = [
    `That is ${kept}'s API key. It is not shown again.`,
    policy && "Its preset takes the place of the proxy's loop rule, session budget and guards.",
    turnedKeysOn && 'Keys are now on: a request without one gets 401, until `uhaa keys off`.',
    (dailyUsd ?? dailyTokens ?? monthlyUsd ?? monthlyTokens ?? policy) &&
      'Its caps and policy refuse only in enforce mode.',
  ];
  process.stderr.write(`${notes.filter(Boolean).join('\n')}\n`);
}

async function list(options: { json?: true }, command: Command): Promise<void> {
  const settings = await readSettings(command);
  await withOrderContext(settings, async (context) => {
    const keys = await listKeys(context, settings);
    if (options.json) return printJson(keys);
    const none = context.controls.keysOn
      ? 'No key is left, so every request gets 401.'
      : 'Keys are off, so anyone may use the proxy.';
    await printLines(keys.length > 0 ? tableLines(COLUMNS, keys) : [`${none} \`uhaa keys add NAME\` makes one.`]);
  });
}

async function revoke(name: string, options: { json?: true }, command: Command): Promise<void> {
  const settings = await settingsDespiteFaults(command);
  const outcome = await withOrderContext(settings, (context) => revokeKey(context, settings, name));
  noteUnstored(outcome);
  if (options.json) printJson(outcome);
  else await printLines([`Revoked ${outcome.name}'s key. Keys stay on.`]);
}

async function off(options: { json?: true }, command: Command): Promise<void> {
  const settings = await readSettings(command);
  await withOrderContext(settings, turnKeysOff);
  const { keysRequired, configFile } = settings;
  if (options.json) printJson({ keysRequired });
  else
    await printLines([
      keysRequired
        ? `Keys stay on for the clients in ${configFile}.`
        : 'Keys are off: anyone who can reach the proxy may use it.',
    ]);
}
