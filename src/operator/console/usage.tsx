import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { TrafficBucket } from '../../store/sql/read-history.ts';
import { formatCost, formatTokens, sumOf } from '../figures.ts';
import type { UsageRow } from '../usage.ts';
import { Chart } from './chart.tsx';
import { type ApiError, asApiError, download } from './client.ts';
import { MEASURES } from './overview.tsx';
import { Empty, Name, Panel, Problem, Tabs } from './parts.tsx';
import { usePoll } from './poll.ts';
import { hrefOf } from './route.ts';
import { capitalise, formatNumber } from './words.ts';

const RANGES = ['7d', '30d', '90d', '365d'];
const GROUPS = ['client', 'model', 'agent', 'upstream', 'day'] as const;
const ROWS_SHOWN = 400;

export function Usage({ query }: { readonly query: URLSearchParams }): VNode {
  const range = RANGES.find((each) => each === query.get('range')) ?? '7d';
  const by = GROUPS.find((each) => each === query.get('by')) ?? 'client';
  const days = usePoll<TrafficBucket[]>(`usage/days?since=${range}`);
  const path = `usage?since=${range}&by=${by}`;
  const { report: rows, error, path: shown } = usePoll<UsageRow[]>(path);
  const [failure, setFailure] = useState<ApiError>();
  const save = (): Promise<void> =>
    download(`${path}&format=csv`, `usage-by-${by}.csv`).catch((cause: unknown) => setFailure(asApiError(cause)));
  const ranges = RANGES.map((text) => ({
    text,
    href: hrefOf('/usage', { range: text, by }),
    isCurrent: text === range,
  }));
  const groups = GROUPS.map((each) => ({
    text: capitalise(each),
    href: hrefOf('/usage', { range, by: each }),
    isCurrent: each === by,
  }));
  return (
    <>
      <section>
        <header class="heading toolbar">
          <h1>Usage</h1>
          <Tabs label="Period" tabs={ranges} />
        </header>
        <Problem error={error ?? failure} />
        <div class="charts">
          {days.report &&
            MEASURES.map((measure) => (
              <Chart key={measure.title} measure={measure} buckets={days.report ?? []} bucketMs={86_400_000} />
            ))}
        </div>
      </section>
      <Panel title={`By ${by}`} aside={<Tabs label="Group by" tabs={groups} />}>
        {rows?.length === 0 && <Empty title="Nothing was used">No request came in this period.</Empty>}
        {rows && rows.length > 0 && shown === path && <UsageTable by={by} rows={rows} />}
        <p class="legend">
          <span>Days are UTC. ~ marks an estimate, and + a cost that leaves out unpriced requests.</span>
          <button type="button" onClick={save}>
            Download CSV
          </button>
        </p>
      </Panel>
    </>
  );
}

function UsageTable({ by, rows }: { readonly by: (typeof GROUPS)[number]; readonly rows: readonly UsageRow[] }): VNode {
  const total = sumOf(rows);
  const shareOf = (row: UsageRow): number =>
    total.usd > 0 ? row.usd / total.usd : row.tokens / (total.inputTokens + total.outputTokens || 1);
  return (
    <div class="card">
      <table class="usage">
        <thead>
          <tr>
            <th>{capitalise(by)}</th>
            <th class="share">Share of {total.usd > 0 ? 'spend' : 'tokens'}</th>
            <th class="number">Requests</th>
            <th class="number">Tokens</th>
            <th class="number">Cost</th>
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, ROWS_SHOWN).map((row) => (
            <tr key={row[by]}>
              <td>
                {row[by] ? <Name text={row[by]} /> : <span class="quiet">{by === 'client' ? 'No key' : 'None'}</span>}
              </td>
              <td class="share">
                <span class="budget info">
                  <progress value={shareOf(row)} aria-label="Share" />
                  <span>{Math.round(shareOf(row) * 100)}%</span>
                </span>
              </td>
              <td class="number">{formatNumber(row.requests)}</td>
              <td class="number">{formatTokens(row)}</td>
              <td class="number">{formatCost(row)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
