import { useState } from 'preact/hooks';
import { asApiError } from './client.ts';

/** What became of a button's order. */
export interface Press {
  readonly state: 'sending' | 'done' | 'failed';
  readonly text: string;
}

export interface Presses {
  of(key: string): Press | undefined;
  /** `done` is what to show once the proxy has confirmed the order. */
  send(key: string, order: Promise<unknown>, done: string): void;
  dismiss(key: string): void;
  /** Its order is on its way, or its error has not been dismissed. */
  isOpen(key: string): boolean;
}

const NO_ANSWER = 'The proxy did not answer, so this may not have been done. Try again.';

/** Follows the orders of a list's buttons, so that each row shows a confirmation or an error of its own. */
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
