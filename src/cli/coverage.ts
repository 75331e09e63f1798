import type { Command } from 'commander';
import { printable } from '../base/text.ts';
import { type AgentCoverage, type CoverageReport, coverageReport } from '../operator/coverage.ts';
import {
  formatCount,
  formatRouteCoverage,
  formatToolCoverage,
  TOOL_GAP_ADVICE,
  UNREAD_ROUTE_ADVICE,
} from '../operator/figures.ts';
import { DAY_MS } from '../store/sql/totals.ts';
import { configOption, durationArgument, examples, jsonOption, printJson, readSettings } from './shared.ts';
import { type Column, tableLines } from './table.ts';
import { printLines, wrap } from './terminal.ts';
import { excuseAbsence, withLedger } from './with-ledger.ts';

interface Row {
  readonly agent: string;
  readonly what: 'route' | 'tool';
  readonly name: string;
  readonly seen: number;
  readonly verdict: string;
  readonly isGap: boolean;
}

const COLUMNS: readonly Column<Row>[] = [
  { title: 'AGENT', text: ({ agent }) => agent, cutTo: 10 },
  { title: 'USED', text: ({ what }) => what },
  { title: 'NAME', text: ({ name }) => name, cutTo: 16 },
  { title: 'SEEN', text: ({ seen }) => String(seen), right: true },
  { title: 'COVERAGE', text: ({ verdict }) => verdict, style: ({ isGap }) => (isGap ? 'yellow' : undefined) },
];

export function register(program: Command): void {
  program
    .command('coverage')
    .description("show each agent's tools and routes, and which were judged")
    .option('--since <duration>', 'how far back to go (default: 7d)', durationArgument)
    .addOption(configOption())
    .addOption(jsonOption())
    .addHelpText('after', examples('uhaa coverage --since 24h'))
    .action(coverage);
}

async function coverage(options: { since?: number; json?: true }, command: Command): Promise<void> {
  const since = Date.now() - (options.since ?? 7 * DAY_MS);
  const settings = await readSettings(command);
  const found = await withLedger(command, (store) => coverageReport(store, settings, since, Infinity)).catch(
    excuseAbsence,
  );
  const report = found ?? { requests: 0, truncated: false, agents: [] };
  if (options.json) return printJson(report);

  const rows = report.agents.flatMap(rowsOf);
  const listed = rows.length > 0 ? [...tableLines(COLUMNS, rows), ''] : [];
  await printLines([...listed, `From ${formatCount(report.requests, 'request')}.`, ...advice(report)]);
}

function rowsOf({ agent: name, routes, tools }: AgentCoverage): Row[] {
  const agent = name ?? '(unnamed)';
  return [
    ...routes.map((each): Row => {
      const { route, requests, judged } = each;
      return { agent, what: 'route', name: route, seen: requests, verdict: formatRouteCoverage(each), isGap: !judged };
    }),
    ...tools.map((each): Row => {
      const { tool, calls, toolMap } = each;
      return { agent, what: 'tool', name: tool, seen: calls, verdict: formatToolCoverage(each), isGap: !!toolMap };
    }),
  ];
}

function advice({ agents }: CoverageReport): string[] {
  const hasUnread = agents.some(({ routes }) => routes.some(({ judged }) => !judged));
  const lines = new Set(agents.flatMap(({ tools }) => tools.flatMap(({ toolMap }) => toolMap ?? [])));
  const entries = [...lines].map((line) => `    ${printable(line, 400)}`);
  return [
    ...(hasUnread ? wrap(UNREAD_ROUTE_ADVICE, 0) : []),
    ...(lines.size > 0 ? [...wrap(TOOL_GAP_ADVICE, 0), '', 'policy:', '  tool_map:', ...entries] : []),
  ];
}
