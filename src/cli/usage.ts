import { type Command, InvalidArgumentError, Option } from 'commander';
import { UsageError } from '../base/errors.ts';
import { parseDate } from '../base/units.ts';
import { costFormatFor, formatCount, formatTokens, formatTotals, sumOf } from '../operator/figures.ts';
import { readUsageFields, type UsageRow, usageCsv, usageRows } from '../operator/usage.ts';
import { DAY_MS } from '../store/sql/totals.ts';
import { USAGE_FIELDS, type UsageField } from '../store/sql/usage.ts';
import { clientOption, configOption, examples, jsonOption, printJson, sinceOption } from './shared.ts';
import { type Column, tableLines } from './table.ts';
import { printLines } from './terminal.ts';
import { excuseAbsence, withLedger } from './with-ledger.ts';

interface UsageOptions {
  readonly by: string;
  readonly since?: number;
  readonly until?: number;
  readonly client?: string;
  readonly csv?: true;
  readonly json?: true;
}

const FIGURES: readonly Column<UsageRow>[] = [
  { title: 'REQUESTS', text: ({ requests }) => requests.toLocaleString('en-US'), right: true },
  { title: 'TOKENS', text: formatTokens, right: true },
];

export function register(program: Command): void {
  program
    .command('usage')
    .description('show who spent what')
    .option('--by <fields>', `group by one or more of ${USAGE_FIELDS.join(', ')}`, 'client')
    .addOption(sinceOption('the start (default: 7d)'))
    .option('--until <date>', 'the last UTC day (default: today)', untilArgument)
    .addOption(clientOption())
    .addOption(new Option('--csv', 'print CSV').conflicts('json'))
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText(
      'after',
      examples('uhaa usage --by user,model', 'uhaa usage --since 2026-03-01 --until 2026-03-31 --csv'),
    )
    .action(usage);
}

function untilArgument(text: string): number {
  const day = parseDate(text);
  if (day === undefined) throw new InvalidArgumentError('Use a date such as 2026-03-31.');
  return day + DAY_MS;
}

async function usage(options: UsageOptions, command: Command): Promise<void> {
  const { until, client, since = (until ?? Date.now()) - 7 * DAY_MS } = options;
  if (until !== undefined && until <= since) throw new UsageError('--until is before --since; swap them');
  const by = readUsageFields(options.by);
  const rows =
    (await withLedger(command, (store) => usageRows(store, { by, since, until, client })).catch(excuseAbsence)) ?? [];
  if (options.json) printJson(rows);
  else if (options.csv) process.stdout.write(usageCsv(by, rows));
  else await printLines(rows.length > 0 ? tableOf(by, rows) : ['Nothing was used in that period.']);
}

function tableOf(by: readonly UsageField[], rows: readonly UsageRow[]): string[] {
  const names = by.map(
    (field): Column<UsageRow> => ({ title: field.toUpperCase(), text: (row) => row[field] || '-', cutTo: 10 }),
  );
  const total = sumOf(rows);
  const legend = [
    total.estimated > 0 && '~ estimated',
    total.unpriced > 0 && `${formatCount(total.unpriced, 'request')} unpriced`,
  ].filter(Boolean);
  const footer = formatTotals(total);
  return [
    ...tableLines([...names, ...FIGURES, { title: 'COST', text: costFormatFor(rows), right: true }], rows),
    '',
    legend.length > 0 ? `${footer} (${legend.join(', ')})` : footer,
  ];
}
