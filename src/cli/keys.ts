import type { Command } from 'commander';
import { UsageError } from '../base/errors.ts';
import type { Caps } from '../config/settings.ts';
import { formatCaps, formatSpend } from '../operator/figures.ts';
import { type KeyView, listKeys, type Spending } from '../operator/key-list.ts';
import { addKey, editKey, revokeKey, turnKeysOff } from '../operator/keys.ts';
import { configOption, examples, jsonOption, policyOption, printJson, readSettings } from './shared.ts';
import { type Column, tableLines } from './table.ts';
import { printLines } from './terminal.ts';
import { noteUnstored, settingsDespiteFaults, storeOption, withOrderContext } from './with-ledger.ts';

type TermOptions = Readonly<Record<string, string | true | undefined>>;

/** A key, or one person behind it. */
interface Row extends Spending, Caps {
  readonly name: string;
  readonly from: string;
  readonly policy: string;
}

const COLUMNS: readonly Column<Row>[] = [
  { title: 'NAME', text: ({ name }) => name, cutTo: 12, style: ({ atCap }) => (atCap ? 'red' : undefined) },
  { title: 'FROM', text: ({ from }) => from },
  { title: 'POLICY', text: ({ policy }) => policy },
  { title: 'TODAY', text: ({ spent, daily }) => formatSpend(spent.daily, daily) },
  { title: 'THIS MONTH', text: ({ spent, monthly }) => formatSpend(spent.monthly, monthly) },
];

export function register(program: Command): void {
  const keys = program
    .command('keys')
    .description('add, edit, list and revoke client keys')
    .addHelpText(
      'after',
      examples(
        'uhaa keys add alice --monthly-usd 200',
        'uhaa keys edit webui --user-daily-usd 2',
        'uhaa keys revoke alice',
      ),
    );
  const action = (name: string, description: string): Command =>
    keys.command(name).description(description).addOption(jsonOption()).addOption(configOption());
  withTerms(action('add <name>', 'make a key and show it once; after the first, every request needs a key')).action(
    add,
  );
  withTerms(action('edit <name>', "change a key's caps or policy, and keep its secret"))
    .addHelpText(
      'after',
      '\nAn option that you leave out stays as it is. "off" lifts a cap, and --policy "" gives the proxy\'s policy.',
    )
    .action(edit);
  action('list', "show the keys and the file's clients, with what they have spent").action(list);
  action('revoke <name>', 'disable a key for good and cut its open replies; requests still need a key')
    .addOption(storeOption())
    .action(revoke);
  action('off', 'serve without keys again, once all are revoked').action(off);
}

function withTerms(command: Command): Command {
  return command
    .addOption(policyOption())
    .option('--daily-usd <dollars>', 'a cap for each UTC day')
    .option('--daily-tokens <count>', 'a cap in tokens for each UTC day')
    .option('--monthly-usd <dollars>', 'a cap for each UTC month')
    .option('--monthly-tokens <count>', 'a cap in tokens for each UTC month')
    .option('--user-daily-usd <dollars>', 'a cap for each person behind the key, for each UTC day')
    .option('--user-daily-tokens <count>', 'a cap in tokens for each person, for each UTC day')
    .option('--user-monthly-usd <dollars>', 'a cap for each person behind the key, for each UTC month')
    .option('--user-monthly-tokens <count>', 'a cap in tokens for each person, for each UTC month');
}

function termsIn(name: string, options: TermOptions): object {
  const caps = (prefix: string): object => ({ usd: options[`${prefix}Usd`], tokens: options[`${prefix}Tokens`] });
  const perUser = { daily: caps('userDaily'), monthly: caps('userMonthly') };
  return { name, policy: options.policy, daily: caps('daily'), monthly: caps('monthly'), perUser };
}

function hasTerms(options: TermOptions): boolean {
  return Object.keys(options).some((option) => /^policy$|Usd$|Tokens$/.test(option));
}

function flagFor(path: readonly PropertyKey[]): string {
  return path[0] === 'name' ? 'the name' : `--${path.join('-').replace('perUser', 'user')}`;
}

async function add(typed: string, options: TermOptions, command: Command): Promise<void> {
  const settings = await readSettings(command);
  const terms = termsIn(typed, options);
  const { key, turnedKeysOn, name } = await withOrderContext(settings, (context) =>
    addKey(context, settings, terms, flagFor),
  );
  if (options.json) printJson({ name, key });
  else await printLines([key]);
  const notes = [
    `That is ${name}'s API key. It is not shown again.`,
    name !== typed.trim().normalize() && `It takes the name of the earlier key ${name}, with its spend and its stops.`,
    options.policy && "Its preset takes the place of the proxy's loop rule, session budget and guards.",
    turnedKeysOn && 'Keys are now on: a request without one gets 401, until `uhaa keys off`.',
    hasTerms(options) && 'Its caps and policy are applied only in enforce mode.',
  ];
  process.stderr.write(`${notes.filter(Boolean).join('\n')}\n`);
}

async function edit(name: string, options: TermOptions, command: Command): Promise<void> {
  if (!hasTerms(options))
    throw new UsageError('name what to change, as with --monthly-usd 300 or --user-daily-usd off');
  const settings = await readSettings(command);
  const terms = await withOrderContext(settings, (context) =>
    editKey(context, settings, termsIn(name, options), flagFor),
  );
  if (options.json) return printJson(terms);
  await printLines([
    `Changed ${terms.name}'s key. Its secret stays the same.`,
    `  Policy: ${terms.policy ?? "the proxy's"}`,
    `  In all: ${formatCaps(terms) || 'no cap'}`,
    `  For each person: ${formatCaps(terms.perUser) || 'no cap'}`,
  ]);
}

function rowsOf(key: KeyView): Row[] {
  const marked = (name: string, { atCap }: Spending): string => (atCap ? `${name} (cap reached)` : name);
  const own = {
    ...key,
    name: key.stopped ? `${key.name} (stopped)` : marked(key.name, key),
    from: key.source === 'file' ? 'file' : 'keys add',
    policy: key.policy ?? "the proxy's",
  };
  const people = key.users.map((user) => {
    return { ...user, ...key.perUser, name: `  ${marked(user.name || '(no name)', user)}`, from: '', policy: '' };
  });
  return [own, ...people];
}

async function list(options: { json?: true }, command: Command): Promise<void> {
  const settings = await readSettings(command);
  await withOrderContext(settings, async (context) => {
    const keys = await listKeys(context, settings);
    if (options.json) return printJson(keys);
    const none = context.controls.keysOn
      ? 'No key is left, so every request gets 401.'
      : 'Keys are off, so anyone may use the proxy.';
    await printLines(
      keys.length > 0 ? tableLines(COLUMNS, keys.flatMap(rowsOf)) : [`${none} \`uhaa keys add NAME\` makes one.`],
    );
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
