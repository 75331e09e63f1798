import type { VNode } from 'preact';
import { printable } from '../../base/text.ts';
import { EFFECTS } from '../decision-words.ts';
import { formatCount } from '../figures.ts';
import type { DecisionView } from '../views.ts';
import type { Step } from './story.ts';
import { formatClock } from './words.ts';

const TOP = 34;
const BOTTOM = 14;
const LANE = { widest: 14, all: 112 };
const FEWEST_COLUMNS = 12;

interface Loop {
  readonly first: number;
  last: number;
  rounds: number;
}

/** Draws each new step one lane higher than the last. Progress therefore climbs, and a loop stays flat or zigzags. */
export function Trace(props: { readonly steps: readonly Step[]; readonly decisions: readonly DecisionView[] }): VNode {
  const { steps, decisions } = props;
  const topLane = Math.max(2, ...steps.map(({ lane }) => lane));
  const laneHeight = Math.min(LANE.widest, LANE.all / topLane);
  const height = TOP + topLane * laneHeight + BOTTOM;
  const columns = Math.max(FEWEST_COLUMNS, steps.length + 0.5);
  const across = (position: number): string => `${(100 * position) / columns}%`;
  const points = steps.map((step, index) => ({
    step,
    x: across(index + 0.5),
    y: height - BOTTOM - step.lane * laneHeight,
  }));
  const loops = loopsIn(steps);
  const latest = loops.at(-1);
  const summary = `${formatCount(steps.length, 'tool step')}, ${latest ? `with a loop of ${latest.rounds} rounds` : 'with no loop'}`;

  return (
    <figure class="card trace">
      <svg height={height} role="img" aria-label={summary}>
        {loops.map(({ first, last }) => (
          <rect key={first} class="band" x={across(first)} width={across(last - first + 1)} height={height} rx="6" />
        ))}
        {latest && <LoopLabel loop={latest} across={across} isOnRight={latest.first > columns / 2} />}
        {decisions.map(({ at, effect }) => {
          const x = across(steps.filter((step) => step.at <= at).length + 0.1);
          return <line key={`${at} ${effect}`} class={`mark ${EFFECTS[effect].tone}`} x1={x} x2={x} y2={height} />;
        })}
        {points.map(({ step, x, y }, index) => {
          const next = points[index + 1];
          return (
            <g key={x} class={step.round > 0 ? 'warn' : 'info'}>
              {next && <line x1={x} y1={y} x2={next.x} y2={next.y} />}
              <circle cx={x} cy={y} r={steps.length > 60 ? 2 : 4}>
                <title>{`${formatClock(step.at)} ${printable(step.tools.join(', '))}`}</title>
              </circle>
            </g>
          );
        })}
      </svg>
      <figcaption>
        One dot for each tool step. A new step climbs; the same calls with the same results come back to the same
        height. Dashed lines are decisions.
      </figcaption>
    </figure>
  );
}

function LoopLabel(props: {
  readonly loop: Loop;
  readonly across: (position: number) => string;
  readonly isOnRight: boolean;
}): VNode {
  const { loop, across, isOnRight } = props;
  return (
    <text
      x={across(isOnRight ? loop.last + 1 : loop.first)}
      dx={isOnRight ? -10 : 10}
      y="18"
      text-anchor={isOnRight ? 'end' : 'start'}
    >
      Loop, {loop.rounds} times round
    </text>
  );
}

function loopsIn(steps: readonly Step[]): Loop[] {
  const loops: Loop[] = [];
  for (const [index, { round }] of steps.entries()) {
    const open = loops.at(-1);
    if (round === 0) continue;
    if (open?.last === index - 1 && round >= open.rounds) Object.assign(open, { last: index, rounds: round });
    else loops.push({ first: index, last: index, rounds: round });
  }
  return loops;
}
