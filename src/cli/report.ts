import type { Command } from 'commander';
import { reportOf } from '../journal/report.ts';
import { type ReportRow, reportView } from '../operator/run-report.ts';
import { openJournal, runArgument } from './journals.ts';
import { examples, jsonOption, printJson } from './shared.ts';
import { paint, printLines, wrap } from './terminal.ts';

const LABEL_WIDTH = 11;

export function register(program: Command): void {
  program
    .command('report')
    .description('show what a run did: how it ended, what it changed, and each step')
    .addArgument(runArgument())
    .addOption(jsonOption())
    .addHelpText('after', examples('uhaa report', 'uhaa report nightly --json'))
    .action(async (run: string | undefined, { json }: { json?: true }) => {
      const report = reportOf(openJournal(run));
      if (json) return printJson(report);
      const { summary, steps } = reportView(report);
      await printLines([...summary.flatMap(linesOf), ...(steps.length > 0 ? [''] : []), ...steps.flatMap(linesOf)]);
    });
}

/** A line with a command to copy is not wrapped. */
function linesOf({ label, lines, isAlarming }: ReportRow): string[] {
  return lines
    .map((line, index) => (index === 0 ? label : '').padEnd(LABEL_WIDTH) + line)
    .flatMap((line) => (line.includes('uhaa undo ') ? line : wrap(line, LABEL_WIDTH + 2)))
    .map((line) => paint(line, isAlarming ? 'red' : undefined));
}
