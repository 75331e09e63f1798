import { cpus, loadavg, release, totalmem } from 'node:os';
import { BARE, fileAt, versionIn } from './contenders.ts';
import { type Cost, median } from './measure.ts';
import type { Plan, Row, Variants } from './workloads.ts';

const FIGURE = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });

/** To be taken before the run, whose own load would count. */
export function describeMachine({ rounds, runMs }: Plan): string {
  const versions = ['fastify', '@fastify/http-proxy', 'undici'].map(
    (name) => `${name} ${versionIn(fileAt(`../../node_modules/${name}`))}`,
  );
  const machine = `${cpus()[0]?.model.trim()}, ${cpus().length} cores, ${Math.round(totalmem() / 2 ** 30)} GB`;
  return [
    `${machine}, Linux ${release().split('-')[0]}; load average ${loadavg()[0]?.toFixed(1)} at the start.`,
    `Node ${process.versions.node}, uhaa-proxy ${versionIn(fileAt('../..'))}, ${versions.join(', ')}.`,
    `Medians of ${rounds} rounds of ${runMs / 1000} s; the range of the rounds' ratios is in brackets.`,
  ].join('\n');
}

export function comparisonTable(rows: readonly Row[], { peers }: Plan): string {
  return table(
    ['', BARE.name, 'uhaa-proxy', 'Ratio', 'Goal', ...peers.map(({ name }) => name)],
    rows.map(({ label, unit, goal, rounds }) => {
      const [bare = '', ours = '', ...others] = rounds.map((values) => `${FIGURE.format(median(values))} ${unit}`);
      const ratios = ratiosOf(rounds[1] ?? [], rounds[0] ?? []);
      const verdict = goal === undefined ? '' : `${goal.toFixed(2)}x, ${median(ratios) <= goal ? 'met' : '**missed**'}`;
      return [label, bare, ours, showRatios(ratios), verdict, ...others];
    }),
  );
}

export function variantsTable({ title, names, rounds }: Variants): string {
  const cpuOf = (costs: readonly Cost[] = []): number[] => costs.map(({ cpuMs }) => 1000 * cpuMs);
  return table(
    [title, 'CPU per 1 KB request', 'Ratio', 'Requests a second', 'Median latency'],
    rounds.map((costs, index) => [
      names[index] ?? '',
      `${FIGURE.format(median(cpuOf(costs)))} µs`,
      index === 0 ? '' : showRatios(ratiosOf(cpuOf(costs), cpuOf(rounds[0]))),
      FIGURE.format(median(costs.map(({ perSecond }) => perSecond))),
      `${FIGURE.format(median(costs.map(({ latencyMs }) => latencyMs)))} ms`,
    ]),
  );
}

/** Round by round, since neighbouring runs met the same machine. */
function ratiosOf(values: readonly number[], yardstick: readonly number[]): number[] {
  return values.map((value, round) => value / (yardstick[round] as number));
}

function showRatios(ratios: readonly number[]): string {
  return `${median(ratios).toFixed(2)}x (${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)})`;
}

function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const rule = head.map((_, column) => (column === 0 ? '---' : '--:'));
  return [head, rule, ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}
