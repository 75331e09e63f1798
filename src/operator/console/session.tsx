import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import { printable } from '../../base/text.ts';
import type { Certificate } from '../certificate.ts';
import { evidenceLines, reasonOf, ruleLabel } from '../decision-words.ts';
import { formatCompact, formatCount, formatElapsed, formatTotals } from '../figures.ts';
import type { SessionReport } from '../reports.ts';
import { blockInWords, labelsOf, titleOf } from '../standing.ts';
import type { SessionView } from '../views.ts';
import { saveFile } from './client.ts';
import { SessionTable } from './fleet.tsx';
import { Grants } from './grants.tsx';
import { Orders } from './orders.tsx';
import {
  allowancesOf,
  BudgetBar,
  costOf,
  Fact,
  Name,
  Panel,
  Problem,
  Sentence,
  StateBadges,
  tokensOf,
} from './parts.tsx';
import { usePoll } from './poll.ts';
import { sessionHref } from './route.ts';
import { RunReport } from './run-report.tsx';
import { Summary } from './summary.tsx';
import { showMoment, Timeline } from './timeline.tsx';
import { formatAgo, formatMoment, formatNumber } from './words.ts';

export function Session({ id, query }: { readonly id: string; readonly query: URLSearchParams }): VNode {
  const [before = 0, around = 0] = ['before', 'around'].map((name) => Number.parseInt(query.get(name) ?? '', 10) || 0);
  const wanted = `sessions/${id}${before > 0 ? `?before=${before}` : around > 0 ? `?around=${around}` : ''}`;
  const { report, path, error, refresh } = usePoll<SessionReport>(wanted);
  useEffect(() => {
    if (path === wanted) showMoment(around);
  }, [path, wanted, around]);
  if (!report) return <Problem error={error} />;
  const { session, certificate, family, earlier } = report;

  return (
    <>
      <header class="session-head">
        <div>
          <div class="title">
            <h1>
              <Name text={titleOf(session)} />
            </h1>
            <StateBadges session={session} />
          </div>
          <p>
            <span class="id">{id}</span> <Name text={labelsOf(session)} />
          </p>
        </div>
        <Orders report={report} onDone={refresh} />
      </header>
      <Problem error={error} />
      {session.folder !== null && <RunReport session={session} />}
      <Totals session={session} />
      {certificate && <CertificateCard certificate={certificate} />}
      {session.block && (
        <p class="notice bad">
          <Sentence text={blockInWords(session.block)} />
        </p>
      )}
      {session.heldBy && (
        <p class="notice bad">
          <strong>Held by its parent.</strong> Resume <a href={sessionHref(session.heldBy)}>{session.heldBy}</a> to let
          both go on.
        </p>
      )}
      <Grants session={session} onDone={refresh} />
      <Summary report={report} />
      {family.length > 1 && (
        <Panel title="Parent and sub-agents">
          <SessionTable rows={family} />
        </Panel>
      )}
      <Timeline report={report}>
        <nav class="pager" aria-label="More requests">
          {!report.isLatest && <a href={sessionHref(id)}>← Latest</a>}
          {earlier !== null && <a href={sessionHref(id, earlier)}>Earlier →</a>}
        </nav>
      </Timeline>
    </>
  );
}

function Totals({ session }: { readonly session: SessionView }): VNode {
  const { requests, tokens, activeMs, lastSeenAt, startedAt, unpriced } = session;
  const budgets = allowancesOf(session);
  return (
    <dl class="card facts">
      <Fact label="Requests">
        <dd class="figure">{formatNumber(requests)}</dd>
        <dd>
          Since {formatMoment(startedAt)}, the last {formatAgo(lastSeenAt)}
        </dd>
      </Fact>
      <Fact label="Tokens">
        <dd class="figure">{tokensOf(session)}</dd>
        <dd>
          {formatCompact(tokens.input)} in, {formatCompact(tokens.output)} out
        </dd>
      </Fact>
      <Fact label="Cost">
        <dd class="figure">{costOf(session)}</dd>
        <dd>
          {formatElapsed(activeMs)} active{unpriced > 0 && `, ${formatCount(unpriced, 'request')} unpriced`}
        </dd>
      </Fact>
      <Fact label="Budget">
        {budgets.length === 0 && <dd class="figure quiet">No cap</dd>}
        {budgets.map((allowance) => (
          <dd key={allowance.name}>
            <BudgetBar allowance={allowance} />
          </dd>
        ))}
      </Fact>
    </dl>
  );
}

function CertificateCard({ certificate }: { readonly certificate: Certificate }): VNode {
  const { session, cause, stoppedAt, evidence, totals, resume } = certificate;
  const download = (): void => {
    const file = new Blob([`${JSON.stringify(certificate, null, 2)}\n`], { type: 'application/json' });
    saveFile(`stop-report-${session.id}.json`, file);
  };
  const found = evidenceLines(evidence);
  return (
    <section class="card certificate" aria-label="Stop report">
      <header class="heading">
        <h2>Stop report</h2>
        <button type="button" class="plain" onClick={download}>
          Download JSON
        </button>
      </header>
      <p class="cause">{printable(reasonOf({ rule: cause.code, reason: cause.reason }), 600)}</p>
      <dl>
        <Fact label="Stopped">
          <dd>
            {formatMoment(stoppedAt)}
            {cause.by && ` by ${cause.by}`}: {ruleLabel(cause.code)}
          </dd>
        </Fact>
        <Fact label="Totals">
          <dd>{formatTotals(totals)}</dd>
        </Fact>
        {found.length > 0 && (
          <Fact label="Evidence">
            {found.map((line) => (
              <dd key={line}>
                <Name text={line} />
              </dd>
            ))}
          </Fact>
        )}
        <Fact label="To lift it">
          <dd>
            <code>{resume}</code>
          </dd>
        </Fact>
      </dl>
    </section>
  );
}
