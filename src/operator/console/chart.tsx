import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { TrafficBucket } from '../../store/sql/read-history.ts';
import type { TrafficTotals } from '../../store/sql/totals.ts';
import type { Tone } from '../decision-words.ts';
import { sumOf } from '../figures.ts';
import { formatDay, formatMinute, formatUtcDay } from './words.ts';

const HEIGHT = 132;
const LABEL_WIDTH = 64;
const DAY_SECONDS = 86_400;
const COUNT_STEPS = Array.from({ length: 13 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

export interface Measure {
  readonly title: string;
  readonly whole: (totals: TrafficTotals) => number;
  /** A part of the total, drawn in another colour at the bottom of each bar. `note` describes it. */
  readonly part?: { readonly tone: Tone; readonly of: (totals: TrafficTotals) => number };
  readonly isCount: boolean;
  readonly tick: (value: number) => string;
  readonly headline: (totals: TrafficTotals) => string;
  readonly note: (totals: TrafficTotals) => string;
}

interface ChartProps {
  readonly measure: Measure;
  readonly buckets: readonly TrafficBucket[];
  readonly bucketMs: number;
}

/** A bar chart over time. Its caption shows the total, or the figures of the bar under the pointer. */
export function Chart({ measure, buckets, bucketMs }: ChartProps): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointedAt, setPointedAt] = useState(-1);

  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return undefined;
    const chart = new uPlot(optionsFor(measure, bucketMs, element.clientWidth, setPointedAt), [[], [], []], element);
    const resizes = new ResizeObserver(() => chart.setSize({ width: element.clientWidth, height: HEIGHT }));
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    plot.current = chart;
    resizes.observe(element);
    scheme.onchange = () => chart.redraw();
    return () => {
      scheme.onchange = null;
      resizes.disconnect();
      chart.destroy();
    };
  }, [measure, bucketMs]);

  useLayoutEffect(() => {
    const middles = buckets.map(({ at }) => (at + bucketMs / 2) / 1000);
    plot.current?.setData([middles, buckets.map(measure.whole), buckets.map(measure.part?.of ?? (() => 0))]);
  }, [measure, buckets, bucketMs]);

  const bucket = buckets[pointedAt];
  const totals = bucket ?? sumOf(buckets);
  return (
    <figure class="card chart">
      <figcaption>
        <span class="label">{measure.title}</span>
        <span class="when">{bucket && spanOf(bucket.at, bucketMs)}</span>
        <span class="total">{measure.headline(totals)}</span>
        <span class={measure.part ? `note key ${measure.part.tone}` : 'note'}>{measure.note(totals)}</span>
      </figcaption>
      <div ref={frame} aria-hidden="true" />
    </figure>
  );
}

/** Whole days are UTC days. */
function spanOf(at: number, ms: number): string {
  return ms === DAY_SECONDS * 1000
    ? formatUtcDay(at)
    : `${formatDay(at)}, ${formatMinute(at)}–${formatMinute(at + ms)}`;
}

/** A day's bar has its UTC date under it, in every time zone. Shorter bars have the local time between them. */
function timeLabels(bucketMs: number): Pick<uPlot.Axis, 'splits' | 'values'> {
  if (bucketMs !== DAY_SECONDS * 1000) {
    return {
      values: (_, ticks, __, ___, step) =>
        ticks.map((at) => (step < DAY_SECONDS ? formatMinute : formatDay)(at * 1000)),
    };
  }
  return {
    splits: ({ data: [middles], width }) => {
      const every = Math.ceil((middles.length * LABEL_WIDTH) / width);
      return Array.from(middles).filter((_, index) => index % every === 0);
    },
    values: (_, ticks) => ticks.map((at) => formatUtcDay(at * 1000)),
  };
}

function optionsFor(
  measure: Measure,
  bucketMs: number,
  width: number,
  onPoint: (index: number) => void,
): uPlot.Options {
  const style = getComputedStyle(document.body);
  const colour = (name: string) => (): string => style.getPropertyValue(`--${name}`);
  const axis = { font: `11px ${style.fontFamily}`, stroke: colour('quiet'), ticks: { show: false } };
  const margin = (bucketMs / 1000) * 0.65;
  const bars = (name: string): uPlot.Series => ({
    paths: uPlot.paths.bars?.({ size: [0.72] }),
    fill: colour(name),
    width: 0,
    points: { show: false },
  });
  return {
    width,
    height: HEIGHT,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? -1)] },
    scales: {
      x: { range: ({ data: [middles] }) => [(middles[0] ?? 0) - margin, (middles[middles.length - 1] ?? 0) + margin] },
      y: { range: (_, __, most) => [0, most > 0 ? most * 1.1 : 1] },
    },
    series: [{}, bars('bar'), bars(measure.part?.tone ?? 'bar')],
    axes: [
      {
        ...axis,
        size: 24,
        gap: 8,
        space: LABEL_WIDTH,
        grid: { show: false },
        ...timeLabels(bucketMs),
      },
      {
        ...axis,
        size: (_, labels) => 16 + 6.5 * Math.max(4, ...(labels ?? []).map(({ length }) => length)),
        space: 24,
        grid: { stroke: colour('line'), width: 1 },
        values: (_, ticks) => ticks.map(measure.tick),
        ...(measure.isCount && { incrs: COUNT_STEPS }),
      },
    ],
  };
}
