import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { TrafficBucket } from '../../store/sql/read-history.ts';
import type { UsageField } from '../../store/sql/usage.ts';
import type { UsageRow } from '../usage.ts';
import { Chart } from './chart.tsx';
import { download } from './client.ts';
import { MEASURES } from './overview.tsx';
import { Empty, Name, Panel, PressResult, Problem } from './parts.tsx';
import { periodsAt } from './periods.ts';
import { usePoll } from './poll.ts';
import { usePresses } from './presses.ts';
import { UsageTable } from './usage-table.tsx';
import { blankName, FIELD_LABELS, type UsageView, usageHref, usageQuery, usageViewOf } from './usage-view.ts';

interface Props {
  readonly view: UsageView;
}

export function Usage({ query }: { readonly query: URLSearchParams }): VNode {
  const view = usageViewOf(query);
  const days = usePoll<TrafficBucket[]>(`usage/days?${usageQuery(view)}`);
  const path = `usage?${usageQuery(view)}&by=${view.by.join()}`;
  const { report, error, path: loaded } = usePoll<UsageRow[]>(path);
  const rows = loaded === path ? report : undefined;
  const downloads = usePresses(() => {});
  const file = `usage-by-${view.by.join('-')}-${view.since}-to-${view.until}.csv`;
  const title = `By ${view.by.map((field) => FIELD_LABELS[field].toLowerCase()).join(' and ')}`;
  return (
    <>
      <section>
        <header class="heading toolbar">
          <h1>Usage</h1>
          <Period view={view} />
        </header>
        <Filters view={view} />
        <Problem error={error} />
        <div class="charts">
          {days.report &&
            MEASURES.map((measure) => (
              <Chart key={measure.title} measure={measure} buckets={days.report ?? []} bucketMs={86_400_000} />
            ))}
        </div>
      </section>
      <Panel title={title} aside={<Groups view={view} />}>
        {rows?.length === 0 && <Empty title="Nothing was used">No such request came in this period.</Empty>}
        {rows && rows.length > 0 && <UsageTable view={view} rows={rows} />}
        <p class="legend">
          <span>
            Choose a name to filter by it. Days are UTC. ~ marks an estimate, and + a cost that leaves out unpriced
            requests.
          </span>
          <PressResult press={downloads.of(path)} otherwise="" onDismiss={() => downloads.dismiss(path)} />
          <button type="button" onClick={() => downloads.send(path, download(`${path}&format=csv`, file), '')}>
            Download CSV
          </button>
        </p>
      </Panel>
    </>
  );
}

function show(view: UsageView): void {
  location.hash = usageHref(view);
}

function Period({ view }: Props): VNode {
  // While a year is being typed, the field passes through dates such as 0002-01-01.
  const change = (end: 'since' | 'until', { value, validity }: HTMLInputElement): void => {
    if (value && validity.valid && value !== view[end]) show({ ...view, range: '', [end]: value });
  };
  return (
    <div class="choices">
      <select
        aria-label="Period"
        value={view.range}
        onChange={(event) => show({ ...view, range: event.currentTarget.value })}
      >
        {Object.entries(periodsAt(Date.now())).map(([range, { label }]) => (
          <option key={range} value={range}>
            {label}
          </option>
        ))}
        <option value="">These dates</option>
      </select>
      {(['since', 'until'] as const).map((end) => (
        <DateField
          key={end}
          label={end === 'since' ? 'First day' : 'Last day'}
          date={view[end]}
          onChange={(input) => change(end, input)}
        />
      ))}
    </div>
  );
}

/** The field's value is set only when the address changes, so that a poll does not undo what is being typed. */
function DateField(props: {
  readonly label: string;
  readonly date: string;
  readonly onChange: (input: HTMLInputElement) => void;
}): VNode {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (input.current && input.current.value !== props.date) input.current.value = props.date;
  }, [props.date]);
  return (
    <input
      ref={input}
      type="date"
      min="2020-01-01"
      max="9999-12-31"
      aria-label={props.label}
      onChange={(event) => props.onChange(event.currentTarget)}
    />
  );
}

function Groups({ view }: Props): VNode {
  const choose = (place: number, field: string): void => {
    const by = [0, 1].map((each) => (each === place ? field : view.by[each])).filter(Boolean) as UsageField[];
    show({ ...view, by });
  };
  return (
    <div class="choices">
      {['Group by', 'Then by'].map((label, place) => (
        <label key={label}>
          {label}{' '}
          <select value={view.by[place] ?? ''} onChange={(event) => choose(place, event.currentTarget.value)}>
            {place > 0 && <option value="">Nothing</option>}
            {Object.entries(FIELD_LABELS).map(([field, text]) => (
              <option key={field} value={field}>
                {text}
              </option>
            ))}
          </select>
        </label>
      ))}
    </div>
  );
}

function Filters({ view }: Props): VNode | null {
  if (view.filters.length === 0) return null;
  return (
    <p class="choices filters">
      {view.filters.map(([field, name]) => (
        <a
          key={field}
          class="badge info"
          title="Remove this filter"
          href={usageHref({ ...view, filters: view.filters.filter(([other]) => other !== field) })}
        >
          {FIELD_LABELS[field]}: <Name text={name || blankName(field)} /> ✕
        </a>
      ))}
    </p>
  );
}
