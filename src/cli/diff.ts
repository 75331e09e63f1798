import type { Command } from 'commander';
import { printable } from '../base/text.ts';
import { diffOf } from '../journal/diff.ts';
import { openJournal, runArgument, stepNumber } from './journals.ts';
import { examples } from './shared.ts';
import { paint, printLines, printNote, type Style } from './terminal.ts';

const STYLES: Readonly<Record<string, Style>> = { '+': 'green', '-': 'red', '@': 'dim', d: 'bold' };

export function register(program: Command): void {
  program
    .command('diff')
    .description('show what a run changed, as a unified diff')
    .addArgument(runArgument())
    .option('--step <number>', 'only what this step changed', stepNumber)
    .addHelpText('after', examples('uhaa diff', 'uhaa diff nightly --step 12'))
    .action(async (run: string | undefined, { step }: { step?: number }) => {
      const { patch, notShown } = await diffOf(openJournal(run), step);
      // A file or a pipe gets the exact bytes, so that the patch applies. On a terminal, control characters are
      // replaced.
      if (process.stdout.isTTY) await printLines(`${patch}`.split(/\r?\n/).slice(0, -1).map(forTerminal));
      else process.stdout.write(patch);
      if (patch.length + notShown.length === 0) printNote("no file's content changed");
      for (const path of notShown) printNote(`${path} changed too, but the snapshots do not hold its content`);
    });
}

function forTerminal(line: string): string {
  const pieces = line.split('\t').map((piece) => printable(piece, piece.length));
  return paint(pieces.join('\t'), STYLES[line.charAt(0)]);
}
