import { useState } from 'preact/hooks';
import { asApiError } from './client.ts';

/** The state of the request that a button sent. */
export interface Press {
  readonly state: 'sending' | 'done' | 'failed';
  readonly text: string;
}

export interface Presses {
  of(key: string): Press | undefined;
  /** `done` is the text to show once the proxy has confirmed the request. */
  send(key: string, order: Promise<unknown>, done: string): void;
  dismiss(key: string): void;
  /** Whether the request is still being sent, or has an error that has not been dismissed. */
  isOpen(key: string): boolean;
}

const NO_ANSWER = 'The proxy did not answer, so this may not have been done. Try again.';

/** Tracks the requests of a list's buttons, so that each row shows its own confirmation or error. */
export function usePresses(onEnd: () => void): Presses {
  const [presses, setPresses] = useState<Readonly<Record<string, Press | undefined>>>({});
  const set = (key: string, press?: Press): void => setPresses((all) => ({ ...all, [key]: press }));
  return {
    of: (key) => presses[key],
    send(key, order, done) {
      set(key, { state: 'sending', text: 'Sending…' });
      order
        .then(() => set(key, { state: 'done', text: done }))
        .catch((cause: unknown) => {
          const { isGone, message } = asApiError(cause);
          set(key, { state: 'failed', text: isGone ? NO_ANSWER : message });
        })
        .finally(onEnd);
    },
    dismiss: (key) => set(key),
    isOpen: (key) => (presses[key]?.state ?? 'done') !== 'done',
  };
}
