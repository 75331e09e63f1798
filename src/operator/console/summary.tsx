import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { EFFECTS, headlineOf } from '../decision-words.ts';
import { formatCount } from '../figures.ts';
import type { SessionReport } from '../reports.ts';
import { Name, Panel } from './parts.tsx';
import { momentHref } from './route.ts';
import { showMoment, subjectOf } from './timeline.tsx';
import { formatMoment, formatNumber } from './words.ts';

const FIRST_SHOWN = 6;

/** What happened in the whole session, with a link to each decision's place in the timeline. */
export function Summary({ report: { session, summary } }: { readonly report: SessionReport }): VNode | null {
  const [isWhole, setWhole] = useState(false);
  const { tools, requests, moreDecisions } = summary;
  // For a question that has ended, only its outcome is listed.
  const ended = summary.decisions.flatMap(({ effect, evidence }) => (effect === 'asked' ? [] : [evidence.question]));
  const decisions = summary.decisions.filter(
    ({ effect, evidence }) => effect !== 'asked' || !ended.includes(evidence.question),
  );
  if (requests === 0 && decisions.length === 0) return null;
  const scope = requests < session.requests ? `In its last ${formatCount(requests, 'request')} it` : 'It';
  const used = tools.map(({ name, calls }) => `${name} ${calls === 1 ? 'once' : `${formatNumber(calls)} times`}`);
  return (
    <Panel title="Summary">
      <div class="card summary">
        <p>
          {scope} called <Name text={used.join(', ') || 'no tool'} />.
          {session.failed > 0 && ` ${formatCount(session.failed, 'request')} failed.`}
          {decisions.length === 0 && ' Nothing was blocked or stopped.'}
        </p>
        <ol>
          {decisions.slice(0, isWhole ? undefined : FIRST_SHOWN).map((decision, index) => (
            <li key={index}>
              <a href={momentHref(session.id, decision.at)} onClick={() => showMoment(decision.at)}>
                <span class="time">{formatMoment(decision.at)}</span>
                <strong class={EFFECTS[decision.effect].tone}>{headlineOf(decision)}</strong>
                <Name text={subjectOf(decision) || decision.reason} />
              </a>
            </li>
          ))}
        </ol>
        {!isWhole && decisions.length > FIRST_SHOWN && (
          <button type="button" class="plain" onClick={() => setWhole(true)}>
            Show {moreDecisions ? 'the latest' : 'all'} {decisions.length}
          </button>
        )}
      </div>
    </Panel>
  );
}
