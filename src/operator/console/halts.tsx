import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Halt } from '../../policy/rules/rule.ts';
import { type ApiError, asApiError, call } from './client.ts';
import { OrderDialog, useDialog } from './dialog.tsx';
import { Name, Problem } from './parts.tsx';
import { formatMoment } from './words.ts';

interface Props {
  readonly halts: readonly Halt[];
  readonly onDone: () => void;
}

export function StopAll({ halts, onDone }: Props): VNode {
  const [isOpen, setOpen, onClose] = useDialog<true>(onDone);
  return (
    <>
      <button
        type="button"
        class="bad"
        disabled={halts.some(({ client }) => client === null)}
        onClick={() => setOpen(true)}
      >
        Stop all
      </button>
      {isOpen && <HaltDialog client={null} onClose={onClose} />}
    </>
  );
}

export function HaltDialog({ client, onClose }: Pick<Halt, 'client'> & { readonly onClose: () => void }): VNode {
  const send = (form: FormData): Promise<unknown> => call('POST', 'kill', { client, reason: form.get('reason') });
  return (
    <OrderDialog
      title={client === null ? 'Stop all traffic' : `Stop ${client}`}
      action="Stop"
      isDestructive
      send={send}
      onClose={onClose}
    >
      <p>Replies in flight are cut and requests refused, in new sessions too, until this is resumed.</p>
      <label class="field">
        Reason, if there is time
        <input name="reason" maxLength={500} autocomplete="off" />
      </label>
    </OrderDialog>
  );
}

/** Above every page, for as long as they hold. */
export function Halts({ halts, onDone }: Props): VNode {
  const [error, setError] = useState<ApiError>();
  const resume = ({ client }: Halt): Promise<void> =>
    call('POST', 'resume', { client }).then(onDone, (cause: unknown) => setError(asApiError(cause)));
  return (
    <>
      {halts.map((halt) => (
        <p key={halt.client} class="notice bad halt urgent" role="alert">
          <span>
            <strong>
              {halt.client === null ? (
                'All traffic is stopped'
              ) : (
                <>
                  Client <Name text={halt.client} /> is stopped
                </>
              )}
            </strong>{' '}
            since {formatMoment(halt.at)}: <Name text={halt.reason} />
          </span>
          <button type="button" onClick={() => resume(halt)}>
            Lift the stop
          </button>
        </p>
      ))}
      {halts.length > 0 && <Problem error={error} />}
    </>
  );
}
