import { useEffect, useState } from 'preact/hooks';
import { ApiError, asApiError, call } from './client.ts';

const EVERY_MS = 2000;
/** A slow report is asked for less often, so that an open tab takes at most a tenth of the ledger's time. */
const REST_FACTOR = 10;
const LONGEST_REST_MS = 15_000;

export interface Polled<Report> {
  /** The latest report. It is kept while the next one loads, and if that fails. */
  readonly report: Report | undefined;
  /** The path that `report` came from. */
  readonly path: string | undefined;
  readonly error: ApiError | undefined;
  readonly refresh: () => void;
}

/** Keeps a report fresh while the tab is in view, or with `isAlways`, also while it is hidden. */
export function usePoll<Report>(path: string, isAlways = false): Polled<Report> {
  const [last, setLast] = useState<{ report: Report; path: string }>();
  const [failure, setFailure] = useState<{ error: ApiError; path: string }>();
  const [round, setRound] = useState(0);
  const refresh = (): void => setRound((count) => count + 1);

  useEffect(() => {
    let timer: number | undefined;
    let isCurrent = true;
    const load = async (): Promise<void> => {
      const startedAt = performance.now();
      const answer = await call<Report>('GET', path).catch(asApiError);
      if (!isCurrent) return;
      const hasFailed = answer instanceof ApiError;
      if (!hasFailed) setLast({ report: answer, path });
      setFailure(hasFailed ? { error: answer, path } : undefined);
      const restMs = hasFailed ? 0 : Math.min((performance.now() - startedAt) * REST_FACTOR, LONGEST_REST_MS);
      if (isAlways || !document.hidden) timer = window.setTimeout(load, Math.max(EVERY_MS, restMs));
    };
    void load();
    document.addEventListener('visibilitychange', refresh);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', refresh);
    };
  }, [path, round, isAlways]);

  const error = failure?.path === path ? failure.error : undefined;
  return { report: last?.report, path: last?.path, error, refresh };
}
