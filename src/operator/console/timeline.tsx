import type { ComponentChildren, VNode } from 'preact';
import { formatElapsed, formatRequestCost, formatTokenCount } from '../figures.ts';
import type { OverviewReport, SessionReport } from '../reports.ts';
import { grantTermsIn } from '../standing.ts';
import type { DecisionView } from '../views.ts';
import { Badge, CallText, Empty, Name, Panel } from './parts.tsx';
import { sessionHref } from './route.ts';
import { type RequestEntry, storyOf } from './story.ts';
import { Trace } from './trace.tsx';
import { capitalise, EFFECTS, formatMoment, reasonOf, ruleLabel } from './words.ts';

export function Timeline(props: { readonly report: SessionReport; readonly children: ComponentChildren }): VNode {
  const { report, children } = props;
  const { steps, entries } = storyOf(report);
  const rows = entries.map((entry, index) =>
    'decision' in entry ? <DecisionRow key={index} {...entry} /> : <RequestRow key={index} {...entry} />,
  );

  return (
    <Panel title="Timeline">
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
              <a href={sessionHref(decision.session)}>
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

function RequestRow({ request, count, step }: RequestEntry): VNode {
  const { at, calls, outcome, refusal, status, usage, ungoverned } = request;
  const round = step?.round ?? 0;
  const isBlank = usage.input + usage.output === 0;

  return (
    <tr class={round > 0 ? 'looped' : ''}>
      <Time at={at} />
      <td class="what">
        <div>
          {calls.map(({ name, digest }) => (
            <span class={outcome === 'refused' || outcome === 'replaced' ? 'call withheld' : 'call'}>
              <Name text={name} />
              <small>{digest.slice(0, 4)}</small>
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

function DecisionRow(props: { readonly decision: DecisionView; readonly children?: ComponentChildren }): VNode {
  const { at, effect, by, rule, evidence, call: kept } = props.decision;
  const terms = grantTermsIn(props.decision, formatMoment, ruleLabel);
  const names = [evidence.kind, evidence.guard, evidence.tool, evidence.tools].flat().filter(Boolean).join(', ');
  const { label, tone } = EFFECTS[effect];
  return (
    <tr class={`decision ${tone}`}>
      <Time at={at} />
      <td class="what" colSpan={6}>
        <div>
          <strong>{label}</strong>
          {props.children}
          {terms && <span>{capitalise(terms)}</span>}
          <Name text={reasonOf(props.decision)} />
          <span class="quiet">by {by}</span>
          {ruleLabel(rule) && (
            <span class="id quiet">
              <Name text={names ? `${rule}: ${names}` : rule} />
            </span>
          )}
        </div>
        {kept !== undefined && <CallText text={kept} />}
      </td>
    </tr>
  );
}
