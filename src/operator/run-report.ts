import { printable } from '../base/text.ts';
import { countInWords } from '../credentials/words.ts';
import { type Changes, type Report, type ReportedChange, type ReportedStep, someOf } from '../journal/report.ts';
import { formatCount, formatElapsed, formatTotals } from './figures.ts';

// A run's report in words, for `uhaa report`, the run's closing lines and the console.

/** A label and its lines. The text holds no control characters. */
export interface ReportRow {
  readonly label: string;
  readonly lines: readonly string[];
  readonly isAlarming?: boolean;
}

export interface ReportView {
  readonly summary: readonly ReportRow[];
  readonly steps: readonly ReportRow[];
}

const SHOWN = { names: 6, steps: 4, answerLines: 8, callLines: 6, lineLength: 400 };
const VERBS: Readonly<Record<string, string>> = {
  gutted: 'removed most of',
  rewritten: 'dropped or rewrote commits of',
};

export function reportView(report: Report): ReportView {
  const { id, name, folder, ending, totals, durationMs, steps, whyNoSnapshots, leftOut } = report;
  const cost = totals ? `, ${formatTotals(totals)}` : '';
  const losses = steps.filter((step) => lossesOf(step).length > 0).map(lossInWords);
  const blocked = steps.flatMap(({ step, calls, blocked }) =>
    blocked === null ? [] : `step ${step}: ${printable(calls.join('; ').replaceAll('\n', ' '), 80)}. ${blocked}.`,
  );
  const changed = whyNoSnapshots ? [`unknown, as there are no snapshots: ${whyNoSnapshots}`] : changesInWords(report);
  const leftOutNames = leftOut.map(({ path, why }) => `${path} (${why})`);
  const summary = [
    { label: 'Run', lines: [`${name} (${id}), in ${folder}`] },
    { label: 'Outcome', lines: [`The run ${ending}.`] },
    { label: 'Took', lines: [`${formatElapsed(durationMs)}${cost}`] },
    { label: 'Changed', lines: changed.length > 0 ? changed : ['nothing'] },
    { label: 'Destroyed', lines: firstOf(losses, SHOWN.steps, 'step'), isAlarming: true },
    { label: 'Blocked', lines: firstOf(blocked, SHOWN.steps, 'step') },
    { label: 'Masked', lines: Object.keys(report.masked).length > 0 ? [countInWords(report.masked)] : [] },
    { label: 'Left out', lines: leftOut.length > 0 ? [someOf(leftOutNames, 20)] : [] },
    { label: 'Warnings', lines: firstOf(report.warnings, SHOWN.steps, 'warning'), isAlarming: true },
    { label: 'Answer', lines: firstOf(report.answer.split('\n').filter(Boolean), SHOWN.answerLines, 'line') },
    { label: 'Undo', lines: !whyNoSnapshots && changed.length > 0 ? [`uhaa undo ${id}`] : [] },
  ];
  return { summary: summary.filter(({ lines }) => lines.length > 0).map(inert), steps: steps.map(stepRow).map(inert) };
}

/** What a run prints when it ends: what changed, what was destroyed, and the commands to use next. */
export function closingLines(report: Report): string[] {
  const { id, files, git, steps, whyNoSnapshots } = report;
  if (whyNoSnapshots) return [];
  const losses = steps.filter((step) => lossesOf(step).length > 0).map(lossInWords);
  const counts = [...byChange(files)].map(([change, { length }]) => `${length} ${change}`);
  const changed =
    files.length > 0 ? `${formatCount(files.length, 'file')} changed (${counts.join(', ')})` : 'no file changed';
  const undo = files.length + git.length > 0 ? `. To go back: uhaa undo ${id}` : '';
  const lines = [...firstOf(losses, SHOWN.steps, 'step'), `${changed}. Report: uhaa report ${id}${undo}`];
  return lines.map((line) => printable(line, 1000));
}

function stepRow(step: ReportedStep): ReportRow {
  const { calls, blocked, undo } = step;
  const isAlarming = lossesOf(step).length > 0;
  const lines = calls.flatMap((call) =>
    firstOf(call.split('\n'), SHOWN.callLines, 'line').map(
      // Only a call's first line starts at the margin, so its text cannot pass for a line of the report.
      (line, index) => (index === 0 ? '> ' : '>   ') + printable(line, SHOWN.lineLength),
    ),
  );
  if (step.step === 0) lines.push('before the first reply with calls');
  if (blocked !== null) lines.push(`blocked: ${blocked}`);
  lines.push(...changesInWords(step));
  if (isAlarming) lines.push(`DESTROYED EXISTING WORK.${undo ? ` To go back to before this step: ${undo}` : ''}`);
  return { label: step.step === 0 ? 'Start' : `Step ${step.step}`, lines, isAlarming };
}

function lossesOf({ files, git }: Changes): ReportedChange[] {
  return [...git, ...files].filter(({ isLoss }) => isLoss);
}

function lossInWords(step: ReportedStep): string {
  const what = changesInWords({ files: lossesOf(step), git: [] }, 3).join('; ');
  return `${step.step === 0 ? 'the agent' : `step ${step.step}`} ${what}${step.undo ? `. Undo: ${step.undo}` : ''}`;
}

/** One line for each kind of change, such as `deleted a.txt, b.txt and 3 more`. */
function changesInWords({ files, git }: Changes, most = SHOWN.names): string[] {
  return [...byChange([...git, ...files])].map(([change, group]) => {
    const names = group.map(({ path, leftOut }) => (leftOut ? `${path} (not in the snapshots)` : path));
    return `${VERBS[change] ?? change} ${someOf(names, most)}`;
  });
}

function byChange(changes: readonly ReportedChange[]): Map<string, ReportedChange[]> {
  const kinds = new Set(changes.map(({ change }) => change));
  return new Map([...kinds].map((kind) => [kind, changes.filter(({ change }) => change === kind)]));
}

function firstOf(lines: readonly string[], most: number, noun: string): readonly string[] {
  return lines.length > most
    ? [...lines.slice(0, most), `and ${formatCount(lines.length - most, `more ${noun}`)}`]
    : lines;
}

function inert(row: ReportRow): ReportRow {
  return { ...row, lines: row.lines.map((line) => printable(line, 2000)) };
}
