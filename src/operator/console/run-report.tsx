import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { formatCount } from '../figures.ts';
import type { ReportRow, ReportView } from '../run-report.ts';
import type { SessionView } from '../views.ts';
import { ApiError, asApiError, call } from './client.ts';
import { Problem } from './parts.tsx';

/** What `uhaa report` prints. It shows nothing for a session that has no journal on the proxy's machine. */
export function RunReport({ session: { id, requests, state } }: { readonly session: SessionView }): VNode | null {
  const [answer, setAnswer] = useState<{ report: ReportView | null } | ApiError>();
  // A journal is costly to read, so it is asked for again only when the run has moved on.
  useEffect(() => {
    void call<{ report: ReportView | null }>('GET', `sessions/${id}/run`).catch(asApiError).then(setAnswer);
  }, [id, requests, state]);

  if (answer instanceof ApiError) return <Problem error={answer} />;
  if (!answer?.report) return null;
  const { summary, steps } = answer.report;
  return (
    <section class="card run-report" aria-label="Report">
      <Rows rows={summary} />
      {steps.length > 0 && (
        <details>
          <summary>{formatCount(steps.length, 'step')}</summary>
          <Rows rows={steps} />
        </details>
      )}
    </section>
  );
}

function Rows({ rows }: { readonly rows: readonly ReportRow[] }): VNode {
  return (
    <dl>
      {rows.map(({ label, lines, isAlarming }) => (
        <div key={label} class={isAlarming ? 'report-row alarming' : 'report-row'}>
          <dt>{label}</dt>
          <dd>{lines.join('\n')}</dd>
        </div>
      ))}
    </dl>
  );
}
