import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { Halt } from '../../policy/rules/rule.ts';
import { call } from './client.ts';
import { OrderDialog, useDialog } from './dialog.tsx';
import { Name, PressResult } from './parts.tsx';
import { usePresses } from './presses.ts';
import { SteadyButton, useKeptInPlace } from './steady.tsx';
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
        Reason (optional)
        <input name="reason" maxLength={500} autocomplete="off" />
      </label>
    </OrderDialog>
  );
}

/** Shows the emergency stops that are in force, above every page. */
export function Halts({ halts, onDone }: Props): VNode | null {
  const area = useRef<HTMLDivElement>(null);
  const presses = usePresses(onDone);
  const rows = useKeptInPlace(new Map(halts.map((halt) => [`${halt.at} ${halt.client}`, halt])), area, presses.isOpen);
  if (rows.length === 0) return null;
  return (
    <div ref={area} class="halts urgent">
      {rows.map(({ key, item: { client, at, reason }, isGone }) => {
        const press = presses.of(key);
        const isOver = isGone || (press !== undefined && press.state !== 'failed');
        const lift = (): void => presses.send(key, call('POST', 'resume', { client }), 'Lifted.');
        return (
          <div key={key} class={isGone ? 'notice quiet halt' : 'notice bad halt'}>
            <span role={isGone ? undefined : 'alert'}>
              <strong>
                <Name text={client === null ? 'All traffic' : `Client ${client}`} /> {isGone ? 'was' : 'is'} stopped
              </strong>{' '}
              {isGone ? 'at' : 'since'} {formatMoment(at)}: <Name text={reason} />
            </span>
            <PressResult press={press} otherwise={isGone ? 'Lifted.' : ''} onDismiss={() => presses.dismiss(key)} />
            <SteadyButton disabled={isOver} onClick={lift}>
              Lift the stop
            </SteadyButton>
          </div>
        );
      })}
    </div>
  );
}
