import type { Command } from 'commander';
import { printable } from '../base/text.ts';
import { holdsPlaceholder } from '../credentials/placeholder.ts';
import { PLACEHOLDER_NOTE } from '../credentials/words.ts';
import { formatElapsed } from '../operator/figures.ts';
import { type PendingReport, pendingReport } from '../operator/reports.ts';
import { pendingQuestions } from '../store/sql/questions.ts';
import { configOption, examples, jsonOption, printJson } from './shared.ts';
import { paint, printLines, terminalWidth, wrap } from './terminal.ts';
import { excuseAbsence, withLedger } from './with-ledger.ts';

export function register(program: Command): void {
  program
    .command('pending')
    .description('show the calls that wait for approval')
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa pending'))
    .action(pending);
}

async function pending({ json }: { json?: true }, command: Command): Promise<void> {
  try {
    await withLedger(command, async (store) => {
      if (json) return printJson(await pendingQuestions(store));
      const { questions } = await pendingReport(store);
      await printLines(questions.length > 0 ? questions.flatMap(linesOf).slice(1) : ['No call is waiting.']);
    });
  } catch (error) {
    excuseAbsence(error);
    if (json) printJson([]);
  }
}

/** The call is never cut. A bar before each line keeps it from passing for our own words, and `>` marks a flagged line. */
function linesOf({
  id,
  session,
  title,
  tool,
  guard,
  reason,
  call,
  flaggedLines,
  expiresAt,
}: PendingReport['questions'][number]): string[] {
  const left = formatElapsed(Math.max(0, expiresAt - Date.now()));
  const width = Math.max(20, terminalWidth() - 4);
  const shown = call.split('\n').flatMap((line, index) => {
    const pieces = (process.stdout.isTTY && line.match(new RegExp(`.{1,${width}}`, 'gu'))) || [line];
    const isFlagged = flaggedLines.includes(index + 1);
    return pieces.map((piece) => (isFlagged ? paint(`> │ ${piece}`, 'red') : `  ${paint('│', 'yellow')} ${piece}`));
  });
  return [
    '',
    paint(`${id}  ${printable(title, 60)} (${session}), ${left} left`, 'bold'),
    ...wrap(`  ${printable(tool)}, flagged by ${guard}. ${reason}`, 2),
    ...(holdsPlaceholder(call) ? wrap(`  ${PLACEHOLDER_NOTE}`, 2) : []),
    ...shown,
    paint(`  uhaa approve ${id}    uhaa deny ${id}`, 'dim'),
  ];
}
