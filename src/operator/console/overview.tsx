import type { VNode } from 'preact';
import { formatCompact, formatCost, formatCount, formatTokens } from '../figures.ts';
import type { OverviewReport, Range, StatusReport } from '../reports.ts';
import { Chart, type Measure } from './chart.tsx';
import { NoSessions, SessionTable } from './fleet.tsx';
import { Panel, Problem, Tabs } from './parts.tsx';
import { usePoll } from './poll.ts';
import { hrefOf } from './route.ts';
import { Status } from './status.tsx';
import { Refusals } from './timeline.tsx';
import { formatNumber } from './words.ts';

const RANGES: readonly Range[] = ['1h', '24h', '7d', '30d'];

export const MEASURES: readonly Measure[] = [
  {
    title: 'Requests',
    whole: ({ requests }) => requests,
    part: { tone: 'bad', of: ({ refused }) => refused },
    isCount: true,
    tick: formatCompact,
    headline: ({ requests }) => formatNumber(requests),
    note: ({ refused, ungoverned }) =>
      `${formatNumber(refused)} refused${ungoverned > 0 ? `, ${formatNumber(ungoverned)} ungoverned` : ''}`,
  },
  {
    title: 'Tokens',
    whole: ({ inputTokens, outputTokens }) => inputTokens + outputTokens,
    part: { tone: 'info', of: ({ outputTokens }) => outputTokens },
    isCount: true,
    tick: formatCompact,
    headline: formatTokens,
    note: ({ outputTokens }) => `${formatCompact(outputTokens)} generated`,
  },
  {
    title: 'Spend',
    whole: ({ usd }) => usd,
    isCount: false,
    tick: dollarTick,
    headline: formatCost,
    note: ({ unpriced }) => (unpriced > 0 ? `${formatCount(unpriced, 'request')} unpriced` : ''),
  },
];

export function Overview(props: { readonly status: StatusReport | undefined; readonly query: URLSearchParams }): VNode {
  const range = RANGES.find((each) => each === props.query.get('range'));
  const { report, error } = usePoll<OverviewReport>(`overview?range=${range ?? 'auto'}`);
  const ranges = RANGES.map((text) => ({
    text,
    href: hrefOf('/', { range: text }),
    isCurrent: text === (range ?? report?.range),
  }));

  return (
    <>
      <h1 class="unseen">Overview</h1>
      {props.status && <Status status={props.status} />}
      <Problem error={error} />
      {report && report.fleet.sessions > 0 && (
        <Panel title="Traffic" aside={<Tabs label="Time range" tabs={ranges} />}>
          <div class="charts">
            {MEASURES.map((measure) => (
              <Chart key={measure.title} measure={measure} buckets={report.traffic} bucketMs={report.bucketMs} />
            ))}
          </div>
        </Panel>
      )}
      {report && (
        <Panel title="Sessions" isUrgent aside={<Counts fleet={report.fleet} />}>
          {report.sessions.length > 0 ? <SessionTable rows={report.sessions} /> : <NoSessions />}
        </Panel>
      )}
      {report && report.refusals.length > 0 && (
        <Panel title="Latest refusals">
          <Refusals decisions={report.refusals} />
        </Panel>
      )}
    </>
  );
}

function dollarTick(usd: number): string {
  if (Number.isInteger(usd)) return `$${formatCompact(usd)}`;
  return `$${usd.toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits: 6 })}`;
}

function Counts({ fleet: { sessions, active, stopped, wouldStop } }: Pick<OverviewReport, 'fleet'>): VNode | null {
  if (sessions === 0) return null;
  return (
    <p class="counts">
      {stopped > 0 && <span class="bad">{formatNumber(stopped)} stopped</span>}
      {wouldStop > 0 && <span class="warn">{formatNumber(wouldStop)} would stop</span>}
      <span>{formatNumber(active)} active</span>
      <a href="#/fleet">All {formatNumber(sessions)} →</a>
    </p>
  );
}
