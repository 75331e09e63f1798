import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import type { Command } from 'commander';
import { UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { type Journal, listJournals } from '../journal/journal.ts';
import { nameOf, pathIn } from '../journal/tree.ts';
import { applyUndo } from '../journal/undo.ts';
import { CHANGED_SINCE, planUndo, type UndoPlan } from '../journal/undo-plan.ts';
import { currentFolder, openJournal, runArgument, stepNumber } from './journals.ts';
import { EXIT, examples } from './shared.ts';
import { printLines, printNote } from './terminal.ts';

interface UndoOptions {
  readonly before?: number;
  readonly yes?: true;
  readonly force?: true;
}

export function register(program: Command): void {
  program
    .command('undo')
    .description("put a run's folder back as it was at the start, or before a step")
    .usage('[options] [run] [-- path...]')
    .addArgument(runArgument())
    .argument('[path...]', 'after "--": only these files and folders')
    .option('--before <step>', 'go back to just before this step', stepNumber)
    .option('-y, --yes', 'do not ask before carrying out the plan')
    .option('--force', 'also undo what was changed after the run')
    .addHelpText('after', examples('uhaa undo', 'uhaa undo --before 12', 'uhaa undo nightly -- docs .env'))
    .action((_run, _paths, options: UndoOptions, command: Command) => undo(command, options));
}

async function undo({ args: operands, parent }: Command, { before, yes, force }: UndoOptions): Promise<void> {
  // The "--" separates the run from the paths. Commander removes it from the operands, but not from the parent's
  // arguments.
  const typed = parent?.args ?? [];
  const dashes = typed.indexOf('--');
  const names = dashes < 0 ? [] : typed.slice(dashes + 1);
  const [run, stray] = operands.slice(0, operands.length - names.length);
  if (stray !== undefined) throw new UsageError(`put paths after "--", as in: uhaa undo ${run} -- ${stray}`);
  // An unset variable in a script must not turn an undo of one path into an undo of everything.
  if (dashes >= 0 && !(names.length > 0 && names.every(Boolean))) throw new UsageError('a path after "--" is missing');
  const journal = openJournal(run);
  const paths = names.length > 0 ? names.map((name) => pathFor(journal, name)) : [''];
  const plan = await planUndo(journal, { before, paths, force });

  const { id, name, folder } = journal.header;
  const goal = before === undefined ? 'the start' : `before step ${before}`;
  await say([`Back to ${goal} of ${name} (${id}), in ${folder}:`, ...planInWords(plan), ...cautions(plan)]);
  if (plan.changes.length === 0 && plan.repositories.every(({ actions }) => actions.length === 0)) {
    return say([plan.left.size > 0 ? 'Nothing was changed.' : 'There is nothing to undo.']);
  }
  if (!yes && !(await confirms())) throw new UserError('nothing was changed; answer "y", or pass --yes');
  const result = await applyUndo(plan);
  for (const failure of result.failures) printNote(`error: ${failure}`);
  if (result.failures.length > 0) process.exitCode = EXIT.failure;
  await say([`${result.failures.length > 0 ? 'The rest is done' : 'Done'}. To take this back: uhaa undo ${result.id}`]);
}

function pathFor({ header }: Journal, name: string): string {
  const path = pathIn(header.folder, resolve(currentFolder(), name));
  if (path === undefined) throw new UsageError(`"${name}" is outside the run's folder, ${header.folder}`);
  return path;
}

function planInWords({ journal, now, changes, left, repositories }: UndoPlan): string[] {
  const line = (verb: string, words: string): string => `  ${verb.padEnd(9)}${words}`;
  return [
    ...changes.map(([path, wanted]) => {
      const verb = wanted ? (now.has(path) ? 'revert' : 'restore') : 'remove';
      return line(verb, nameOf(path, wanted ?? now.get(path)));
    }),
    ...repositories.flatMap(({ repository: { top }, actions, notes }) => {
      const where = top === journal.header.folder ? '' : ` (in ${top})`;
      return [
        ...actions.map((words) => line('restore', words + where)),
        ...notes.map((words) => line('note', words + where)),
      ];
    }),
    ...[...left].map(([path, why]) => line('leave', `${nameOf(path, now.get(path))} (${why})`)),
  ];
}

function cautions({ journal, left }: UndoPlan): string[] {
  const { id, folder, startedAt, ending } = journal.header;
  const lines = listJournals(journal.home).flatMap(({ header: other, isGoing }) => {
    const overlaps = other.startedAt < (ending?.at ?? journal.moments.at(-1)?.at ?? startedAt);
    const wasGoing = overlaps && (isGoing || (other.ending?.at ?? 0) > startedAt);
    const sharesFiles = (pathIn(folder, other.folder) ?? pathIn(other.folder, folder)) !== undefined;
    if (other.id === id || other.undoes || !wasGoing || !sharesFiles) return [];
    return `Run ${other.id} worked here at the same time. What it changed then is undone too.`;
  });
  if (journal.isGoing) lines.push(`This run is still going. \`uhaa kill ${journal.header.session}\` ends it.`);
  else if (!journal.moments.some(({ step, changes }) => step === 'end' && changes)) {
    lines.push("This run has no snapshot of its end, so its last changes cannot be told from a person's.");
  }
  if ([...left.values()].includes(CHANGED_SINCE)) {
    lines.push('To undo later changes too, add --force, for everything or with "-- PATH" for some.');
  }
  return lines;
}

async function confirms(): Promise<boolean> {
  process.stdout.write('Go ahead? [y/N] ');
  const answers = createInterface({ input: process.stdin });
  const { value = '' } = await answers[Symbol.asyncIterator]().next();
  answers.close();
  process.stdin.destroy();
  if (!process.stdin.isTTY) process.stdout.write('\n');
  return /^y(?:es)?$/i.test(value.trim());
}

async function say(lines: readonly string[]): Promise<void> {
  await printLines(lines.map((line) => printable(line, 5000)));
}
