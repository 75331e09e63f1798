import type { ComponentChildren, VNode } from 'preact';
import { capitalise, EFFECTS, headlineOf, reasonOf, ruleLabel } from '../decision-words.ts';
import { formatCount, formatElapsed, formatRequestCost, formatTokenCount } from '../figures.ts';
import type { OverviewReport, SessionReport } from '../reports.ts';
import { grantTermsIn } from '../standing.ts';
import type { DecisionView } from '../views.ts';
import { CallText, keptAsTyped } from './call-text.tsx';
import { Badge, Empty, Name, Panel } from './parts.tsx';
import { momentHref } from './route.ts';
import { type RequestEntry, storyOf } from './story.ts';
import { Trace } from './trace.tsx';
import { formatMoment, formatNumber } from './words.ts';

export function Timeline(props: { readonly report: SessionReport; readonly children: ComponentChildren }): VNode {
  const { report, children } = props;
  const { steps, entries } = storyOf(report);
  const isPart = report.earlier !== null || !report.isLatest;
  const timesSent = new Map<string, number>();
  const countSending = (digest: string): number => {
    timesSent.set(digest, (timesSent.get(digest) ?? 0) + 1);
    return timesSent.get(digest) ?? 1;
  };
  const rows = entries.map((entry, index) =>
    'decision' in entry ? (
      <DecisionRow key={index} {...entry} />
    ) : (
      <RequestRow key={index} {...entry} times={entry.request.calls.map(({ digest }) => countSending(digest))} />
    ),
  );
  const extent = `The graph and the rows show ${formatNumber(report.requests.length)} of its ${formatCount(report.session.requests, 'request')}.`;

  return (
    <Panel title="Timeline" aside={isPart && <span class="quiet">{extent}</span>}>
      {steps.length > 2 && <Trace steps={steps} decisions={report.decisions} />}
      {rows.length === 0 ? (
        <Empty title="No request has ended yet">Each is listed when its reply is over.</Empty>
      ) : (
        <div class="card">
          <table class="timeline">
            <thead>
              <tr>
                <th class="time" aria-sort="descending">
                  Time ↓
                </th>
                <th>Tool calls and decisions</th>
                <th class="model">Model</th>
                <th class="number">In</th>
                <th class="number">Out</th>
                <th class="number">Cost</th>
                <th class="number">Took</th>
              </tr>
            </thead>
            <tbody>{rows.reverse()}</tbody>
          </table>
        </div>
      )}
      {children}
    </Panel>
  );
}

export function Refusals({ decisions }: { readonly decisions: OverviewReport['refusals'] }): VNode {
  return (
    <div class="card">
      <table class="timeline">
        <tbody>
          {decisions.map((decision) => (
            <DecisionRow key={decision.session} decision={decision}>
              <a href={momentHref(decision.session, decision.at)}>
                <Name text={decision.title} /> <span class="id">{decision.session}</span>
              </a>
            </DecisionRow>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Time({ at }: { readonly at: number }): VNode {
  return <td class="time">{formatMoment(at)}</td>;
}

/** `times` says, for each call, how often the very same call has been sent on this page so far. */
function RequestRow({ request, count, step, times }: RequestEntry & { readonly times: readonly number[] }): VNode {
  const { at, calls, outcome, refusal, status, usage, ungoverned } = request;
  const round = step?.round ?? 0;
  const isBlank = usage.input + usage.output === 0;

  return (
    <tr class={round > 0 ? 'looped' : ''}>
      <Time at={at} />
      <td class="what">
        <div>
          {calls.map(({ name }, index) => (
            <span class={outcome === 'refused' || outcome === 'replaced' ? 'call withheld' : 'call'}>
              <Name text={name} />
              {(times[index] ?? 0) > 1 && <small>same call, {times[index]} times now</small>}
            </span>
          ))}
          {round > 0 && <span class="round">↻ {round}</span>}
          {outcome === 'completed' && calls.length === 0 && <span class="quiet">Replied, with no tool call</span>}
          {outcome === 'refused' && (
            <span class="bad">
              {count > 1 ? `${count} requests refused` : 'Refused'}
              {refusal && `: ${ruleLabel(refusal)}`}
            </span>
          )}
          {outcome === 'replaced' && <span class="warn">The agent got a note</span>}
          {outcome === 'failed' && <span class="bad">Failed {status !== null && `with status ${status}`}</span>}
          {outcome === 'abandoned' && <span class="quiet">The client left</span>}
          {ungoverned && <Badge tone="warn">Ungoverned</Badge>}
        </div>
      </td>
      <td class="model">
        <Name text={request.servedModel ?? request.model} />
      </td>
      <td class="number">{isBlank || formatTokenCount(usage.input, usage.estimated)}</td>
      <td class="number">{isBlank || formatTokenCount(usage.output, usage.estimated)}</td>
      <td class="number">{isBlank || formatRequestCost(request)}</td>
      <td class="number">{formatElapsed(request.durationMs)}</td>
    </tr>
  );
}

/** Such as `Destructive call: git-hard-reset, bash`. It is empty for a kill, a resume or a grant. */
export function subjectOf({ rule, evidence }: DecisionView): string {
  const names = [evidence.guard, evidence.tool, evidence.tools].flat().filter(Boolean).join(', ');
  return rule === 'manual_kill' ? '' : capitalise([ruleLabel(rule), names].filter(Boolean).join(': '));
}

/** Scrolls to the first decision at this time and focuses it, if it is on the page. */
export function showMoment(at: number): void {
  const row = document.querySelector<HTMLElement>(`.decision[data-at="${at}"]`);
  row?.scrollIntoView({ block: 'center' });
  row?.focus({ preventScroll: true });
}

function DecisionRow(props: { readonly decision: DecisionView; readonly children?: ComponentChildren }): VNode {
  const { decision, children } = props;
  const { at, effect, by, call: kept } = decision;
  const terms = grantTermsIn(decision, formatMoment);
  return (
    <tr class={`decision ${EFFECTS[effect].tone}`} data-at={at} tabIndex={-1}>
      <Time at={at} />
      <td class="what" colSpan={6}>
        <div>
          <strong>{headlineOf(decision)}</strong>
          {children}
          {terms && <span>{capitalise(terms)}</span>}
          <Name text={reasonOf(decision)} />
          <span class="quiet">
            <Name text={[subjectOf(decision), `by ${by}`].filter(Boolean).join(' · ')} />
          </span>
        </div>
        {kept !== undefined && <CallText text={keptAsTyped(kept)} />}
      </td>
    </tr>
  );
}
