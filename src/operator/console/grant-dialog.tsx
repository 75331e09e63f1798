import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { fateOf } from '../../policy/decision.ts';
import { guardsIn, isFinalGuard } from '../../policy/rules/calls.ts';
import { GRANTABLE_CODES } from '../../policy/rules/index.ts';
import { capitalise, ruleLabel } from '../decision-words.ts';
import type { SessionReport } from '../reports.ts';
import type { WithheldCall } from '../withheld.ts';
import { CallText, keptAsTyped } from './call-text.tsx';
import { call } from './client.ts';
import { OrderDialog, Reason } from './dialog.tsx';
import { Name } from './parts.tsx';
import { formatMoment } from './words.ts';

const DURATIONS = { '15m': '15 minutes', '1h': '1 hour', '4h': '4 hours', '24h': '24 hours' };

/** Offers each withheld call for one use, or guards and rules for a time. */
export function GrantDialog(props: { readonly report: SessionReport; readonly onClose: () => void }): VNode {
  // The dialog keeps the report that it opened with. A later one could change what the person is about to allow.
  const [{ session, summary }] = useState(props.report);
  const { id, stop, wouldStop } = session;
  const symptom = GRANTABLE_CODES.find((code) => code !== 'guard_block' && code === (stop?.code ?? wouldStop[0]));
  const flagged = summary.decisions.filter(fateOf).map(({ evidence }) => guardsIn(evidence));
  const finalGuard = flagged[0]?.find(isFinalGuard);
  const [chosenId, choose] = useState(symptom || finalGuard ? '' : (summary.withheld[0]?.id ?? ''));
  const chosen = summary.withheld.find((each) => each.id === chosenId);

  const send = (form: FormData): Promise<unknown> => {
    const [symptoms, guards] = [form.getAll('symptom'), form.getAll('guard')];
    const terms = chosen
      ? { guards: chosen.guards, once: true, call: chosen.id }
      : {
          symptoms,
          guards: guards.length > 0 && !symptoms.includes('guard_block') ? guards : undefined,
          duration: form.get('duration'),
        };
    return call('POST', `sessions/${id}/grants`, { ...terms, reason: form.get('reason') });
  };
  return (
    <OrderDialog title="Grant an exception" action="Grant" send={send} onClose={props.onClose}>
      <p>A grant covers this session and its sub-agents.</p>
      {finalGuard && (
        <p class="notice warn">Its last call was flagged by the {finalGuard} guard, which no grant lifts.</p>
      )}
      {stop && !symptom && (
        <p class="notice warn">A grant does not lift this session's stop. Press Resume afterwards.</p>
      )}
      {summary.withheld.length > 0 && (
        <label class="field">
          Allow
          <select value={chosenId} onChange={(event) => choose(event.currentTarget.value)}>
            {summary.withheld.map((each) => (
              <option key={each.id} value={each.id}>
                Once: the call at {formatMoment(each.at)} ({each.guards.join(', ')})
              </option>
            ))}
            <option value="">For a time: guards or whole rules</option>
          </select>
        </label>
      )}
      {chosen ? <OneCall withheld={chosen} /> : <ForATime guards={flagged.flat()} symptom={symptom} />}
      <Reason />
    </OrderDialog>
  );
}

function OneCall({ withheld: { tool, texts, isWaiting } }: { readonly withheld: WithheldCall }): VNode {
  return (
    <div class="one-call">
      {texts.map((text) => (
        <CallText key={text} text={isWaiting ? text : keptAsTyped(text)} />
      ))}
      <p class="quiet">
        {texts.length === 0 && (
          <>
            The text of this <Name text={tool} /> call was not kept, because <code>policy.keep_flagged</code> is off.{' '}
          </>
        )}
        The agent may send exactly this call once more, within an hour. Any other is still withheld.
        {isWaiting && ' To release the reply that is waiting now, approve it instead.'}
      </p>
    </div>
  );
}

function ForATime({
  guards,
  symptom,
}: {
  readonly guards: readonly string[];
  readonly symptom: string | undefined;
}): VNode {
  const met = [...new Set(guards)].filter((guard) => !isFinalGuard(guard));
  return (
    <>
      {met.length > 0 && (
        <fieldset>
          <legend>Guards that flagged its calls</legend>
          {met.map((guard) => (
            <label key={guard}>
              <input type="checkbox" name="guard" value={guard} />
              {guard}
            </label>
          ))}
        </fieldset>
      )}
      <fieldset>
        <legend>Whole rules, which then only warn</legend>
        {GRANTABLE_CODES.map((code) => (
          <label key={code}>
            <input type="checkbox" name="symptom" value={code} defaultChecked={code === symptom} />
            {code === 'guard_block' ? 'Every guard' : capitalise(ruleLabel(code))}
          </label>
        ))}
      </fieldset>
      <label class="field">
        For
        <select name="duration">
          {Object.entries(DURATIONS).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      </label>
    </>
  );
}
