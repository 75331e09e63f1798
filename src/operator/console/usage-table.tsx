import type { VNode } from 'preact';
import type { UsageField } from '../../store/sql/usage.ts';
import { costFormatFor, formatTokens, sumOf } from '../figures.ts';
import type { UsageRow } from '../usage.ts';
import { Name } from './parts.tsx';
import { blankName, FIELD_LABELS, type UsageView, usageHref } from './usage-view.ts';
import { formatNumber } from './words.ts';

const ROWS_SHOWN = 400;

export function UsageTable({ view, rows }: { readonly view: UsageView; readonly rows: readonly UsageRow[] }): VNode {
  const total = sumOf(rows);
  const formatCost = costFormatFor(rows);
  const shareOf = (row: UsageRow): number =>
    total.usd > 0 ? row.usd / total.usd : row.tokens / (total.inputTokens + total.outputTokens || 1);
  return (
    <div class="card">
      <table class="usage">
        <thead>
          <tr>
            {view.by.map((field) => (
              <th key={field} class="name">
                {FIELD_LABELS[field]}
              </th>
            ))}
            <th class="share">Share of {total.usd > 0 ? 'spend' : 'tokens'}</th>
            <th class="number">Requests</th>
            <th class="number">Tokens</th>
            <th class="number">Cost</th>
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, ROWS_SHOWN).map((row) => (
            <tr key={JSON.stringify(view.by.map((field) => row[field]))}>
              {view.by.map((field) => (
                <NameCell key={field} view={view} field={field} name={row[field] ?? ''} />
              ))}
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
      {rows.length > ROWS_SHOWN && (
        <p class="more quiet">
          These are the first {ROWS_SHOWN} of {formatNumber(rows.length)} rows. The CSV has them all.
        </p>
      )}
    </div>
  );
}

/** A link that narrows the page to this name or day. */
function NameCell({
  view,
  field,
  name,
}: {
  readonly view: UsageView;
  readonly field: UsageField;
  readonly name: string;
}): VNode {
  const narrowed: UsageView =
    field === 'day'
      ? { ...view, range: '', since: name, until: name }
      : { ...view, filters: [...view.filters, [field, name]] };
  return (
    <td class="name">
      <a href={usageHref(narrowed)} class={name ? '' : 'quiet'}>
        <Name text={name || blankName(field)} />
      </a>
    </td>
  );
}
