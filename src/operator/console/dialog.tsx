import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type ApiError, asApiError } from './client.ts';
import { Alert } from './parts.tsx';

interface DialogProps {
  readonly title: string;
  readonly action: string;
  readonly isDestructive?: boolean;
  readonly send: (form: FormData) => Promise<unknown>;
  readonly onClose: () => void;
  readonly children: ComponentChildren;
}

const MAY_HAVE_ARRIVED = 'Your change may still take effect. It is safe to send it again.';

export function Reason(): VNode {
  return (
    <label class="field">
      Reason, for the logs
      <input name="reason" required maxLength={500} autocomplete="off" />
    </label>
  );
}

/** Which dialog is open, if any, and how to open and close one. Closing calls `onDone`. */
export function useDialog<Which>(onDone: () => void): [Which | undefined, (which: Which) => void, () => void] {
  const [open, setOpen] = useState<Which>();
  const onClose = (): void => {
    setOpen(undefined);
    onDone();
  };
  return [open, setOpen, onClose];
}

/** A dialog that sends a change. It stays open, and keeps what was typed, until the proxy confirms the change. */
export function OrderDialog({ title, action, isDestructive, send, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [isSending, setSending] = useState(false);
  const [error, setError] = useState<ApiError>();
  const close = (): void => dialog.current?.close();
  const submit = (form: HTMLFormElement): void => {
    setSending(true);
    setError(undefined);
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
        {error && <Alert text={error.isGone ? `${error.message} ${MAY_HAVE_ARRIVED}` : error.message} />}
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
