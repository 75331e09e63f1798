import type { VNode } from 'preact';
import { fateOf } from '../../policy/decision.ts';
import { guardsIn } from '../../policy/rules/calls.ts';
import { GRANTABLE_CODES } from '../../policy/rules/index.ts';
import type { SessionReport } from '../reports.ts';
import { coverOf } from '../standing.ts';
import { call } from './client.ts';
import { OrderDialog, Reason, useDialog } from './dialog.tsx';
import { Name } from './parts.tsx';
import { capitalise, formatMoment, ruleLabel } from './words.ts';

const DURATIONS = { '15m': '15 minutes', '1h': '1 hour', '4h': '4 hours', '24h': '24 hours' };

/** It offers the guards that the session has met, with those of its latest flagged call ticked, for one call. */
export function GrantDialog({
  report,
  onClose,
}: {
  readonly report: SessionReport;
  readonly onClose: () => void;
}): VNode {
  const { id, stop, wouldStop } = report.session;
  const calls = report.decisions.filter(fateOf).map(({ evidence }) => guardsIn(evidence));
  const met = [...new Set(calls.flat())].filter((guard) => guard !== 'self-protection');
  const isSelfProtection = calls.at(-1)?.includes('self-protection') ?? false;
  const symptom = stop?.code === 'guard_block' ? undefined : (stop?.code ?? wouldStop[0]);
  const latest = symptom || isSelfProtection ? [] : (calls.at(-1) ?? []);
  const send = (form: FormData): Promise<unknown> => {
    const [symptoms, guards] = [form.getAll('symptom'), form.getAll('guard')];
    const isOnce = form.get('duration') === 'once';
    return call('POST', `sessions/${id}/grants`, {
      symptoms,
      guards: guards.length > 0 && !symptoms.includes('guard_block') ? guards : undefined,
      ...(isOnce ? { once: true } : { duration: form.get('duration') }),
      reason: form.get('reason'),
    });
  };
  return (
    <OrderDialog title="Grant an exception" action="Grant" send={send} onClose={onClose}>
      <p>What you tick is recorded as a warning and stops nothing, in this session and its sub-agents.</p>
      {isSelfProtection && (
        <p class="notice warn">Its last flagged call offends self-protection, which no grant lifts.</p>
      )}
      {met.length > 0 && (
        <fieldset>
          <legend>Guards that flagged its calls</legend>
          {met.map((guard) => (
            <label key={guard}>
              <input type="checkbox" name="guard" value={guard} defaultChecked={latest.includes(guard)} />
              {guard}
            </label>
          ))}
        </fieldset>
      )}
      <fieldset>
        <legend>Whole rules</legend>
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
          {latest.length > 0 && <option value="once">One call, within an hour</option>}
          {Object.entries(DURATIONS).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      </label>
      <Reason />
    </OrderDialog>
  );
}

export function Grants({
  session,
  onDone,
}: {
  readonly session: SessionReport['session'];
  readonly onDone: () => void;
}): VNode {
  const [revoking, setRevoking, onClose] = useDialog<string>(onDone);
  return (
    <>
      {[...session.grants, ...session.inheritedGrants].map(({ id, expiresAt, reason, session: holder, ...cover }) => (
        <div key={id} class="notice info grant">
          <p>
            <strong>
              Granted {holder !== session.id && 'to its parent '}until {formatMoment(expiresAt)}:{' '}
              {coverOf(cover, ruleLabel)}.
            </strong>{' '}
            <Name text={reason} />
          </p>
          <button type="button" onClick={() => setRevoking(id)}>
            Revoke
          </button>
        </div>
      ))}
      {revoking && (
        <OrderDialog
          title="Revoke this grant"
          action="Revoke"
          send={() => call('DELETE', `grants/${revoking}`)}
          onClose={onClose}
        >
          <p>Its symptoms count again from the next request.</p>
        </OrderDialog>
      )}
    </>
  );
}
