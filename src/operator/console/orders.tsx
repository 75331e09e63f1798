import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { GRANTABLE_CODES } from '../../policy/rules/index.ts';
import type { Grant } from '../../store/types.ts';
import type { SessionView } from '../views.ts';
import { type ApiError, asApiError, call } from './client.ts';
import { Name, Sentence } from './parts.tsx';
import { capitalise, formatMoment, ruleLabel } from './words.ts';

const DURATIONS = { '15m': '15 minutes', '1h': '1 hour', '4h': '4 hours', '24h': '24 hours' };

interface DialogProps {
  readonly title: string;
  readonly action: string;
  readonly isDestructive?: boolean;
  readonly send: (form: FormData) => Promise<unknown>;
  readonly onClose: () => void;
  readonly children: ComponentChildren;
}

export function Orders({ session, onDone }: { readonly session: SessionView; readonly onDone: () => void }): VNode {
  const [open, setOpen] = useState<'kill' | 'resume' | 'grant'>();
  const { id, stop, wouldStop } = session;
  const order = (route: string, body: object): Promise<unknown> => call('POST', `sessions/${id}/${route}`, body);
  const onClose = (): void => {
    setOpen(undefined);
    onDone();
  };
  const grant = (form: FormData): Promise<unknown> =>
    order('grants', { symptoms: form.getAll('symptom'), duration: form.get('duration'), reason: form.get('reason') });

  return (
    <div class="orders">
      <button type="button" class={stop ? 'primary' : ''} onClick={() => setOpen('resume')}>
        Resume
      </button>
      <button type="button" onClick={() => setOpen('grant')}>
        Grant
      </button>
      <button type="button" class="bad" disabled={stop?.code === 'manual_kill'} onClick={() => setOpen('kill')}>
        Kill
      </button>
      {open === 'resume' && (
        <OrderDialog title="Resume this session" action="Resume" send={() => order('resume', {})} onClose={onClose}>
          <p>Any stop is lifted, for its sub-agents too, and its budget and clock start afresh.</p>
        </OrderDialog>
      )}
      {open === 'kill' && (
        <OrderDialog
          title="Kill this session"
          action="Kill"
          isDestructive
          send={(form) => order('kill', { reason: form.get('reason') })}
          onClose={onClose}
        >
          <p>Its open replies are cut and its requests refused, with those of its sub-agents, until it is resumed.</p>
          <Reason />
        </OrderDialog>
      )}
      {open === 'grant' && (
        <OrderDialog title="Grant an exception" action="Grant" send={grant} onClose={onClose}>
          <p>For a while, these symptoms are recorded as warnings and stop nothing.</p>
          <fieldset>
            <legend class="unseen">Symptoms</legend>
            {GRANTABLE_CODES.map((code) => (
              <label key={code}>
                <input
                  type="checkbox"
                  name="symptom"
                  value={code}
                  defaultChecked={code === (stop?.code ?? wouldStop[0])}
                />
                {capitalise(ruleLabel(code))}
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
          <Reason />
        </OrderDialog>
      )}
    </div>
  );
}

export function Grants({ grants, onDone }: { readonly grants: readonly Grant[]; readonly onDone: () => void }): VNode {
  const [revoking, setRevoking] = useState<string>();
  const onClose = (): void => {
    setRevoking(undefined);
    onDone();
  };
  return (
    <>
      {grants.map(({ id, symptoms, expiresAt, reason }) => (
        <div key={id} class="notice info grant">
          <p>
            <strong>
              Granted until {formatMoment(expiresAt)}: {symptoms.map((code) => ruleLabel(code)).join(', ')}.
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

function Reason(): VNode {
  return (
    <label class="field">
      Reason, for the receipt
      <input name="reason" required maxLength={500} autocomplete="off" />
    </label>
  );
}

/** Stays open, with what was typed, until the order is stored. */
function OrderDialog({ title, action, isDestructive, send, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [isSending, setSending] = useState(false);
  const [error, setError] = useState<ApiError>();
  const close = (): void => dialog.current?.close();
  const submit = (form: HTMLFormElement): void => {
    setSending(true);
    send(new FormData(form))
      .then(close, (cause: unknown) => setError(asApiError(cause)))
      .finally(() => setSending(false));
  };
  useLayoutEffect(() => dialog.current?.showModal(), []);

  return (
    <dialog ref={dialog} class="card" aria-label={title} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          submit(event.currentTarget);
        }}
      >
        <h2>{title}</h2>
        {children}
        {error && (
          <p class="notice bad" role="alert">
            <Sentence text={error.message} />
          </p>
        )}
        <div class="orders">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button type="submit" class={isDestructive ? 'primary bad' : 'primary'} disabled={isSending}>
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}
