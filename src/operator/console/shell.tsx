import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { capitalise } from '../decision-words.ts';
import type { PendingReport, StatusReport } from '../reports.ts';
import { asApiError, signOut } from './client.ts';
import { Coverage } from './coverage.tsx';
import { Fleet } from './fleet.tsx';
import { Halts, StopAll } from './halts.tsx';
import { Inbox } from './inbox.tsx';
import { Keys } from './keys.tsx';
import { Logo } from './logo.tsx';
import { Overview } from './overview.tsx';
import { Badge, Dot } from './parts.tsx';
import { usePoll } from './poll.ts';
import type { Route } from './route.ts';
import { Session } from './session.tsx';
import { Usage } from './usage.tsx';
import { formatMoment } from './words.ts';

const PAGES = new Map([
  ['/', 'Overview'],
  ['/fleet', 'Fleet'],
  ['/usage', 'Usage'],
  ['/keys', 'Keys'],
  ['/coverage', 'Coverage'],
]);

export function Shell({ route: { path, query } }: { readonly route: Route }): VNode {
  const { report: status, error, refresh: refreshStatus } = usePoll<StatusReport>('status');
  const { report: { questions = [] } = {}, refresh } = usePoll<PendingReport>('pending', true);
  const heardAt = useMemo(() => status && Date.now(), [status]);
  const main = useRef<HTMLElement>(null);
  const id = /^\/sessions\/([\w-]+)$/.exec(path)?.[1];
  const page = id ? 'Session' : (PAGES.get(path) ?? 'Overview');
  const isGone = error?.isGone === true;

  useEffect(() => {
    document.title = `${questions.length > 0 ? `(${questions.length}) ` : ''}${page}${id ? ` ${id}` : ''} · uhaa`;
  }, [page, id, questions.length]);
  useLayoutEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page, id]);

  return (
    <>
      <header class="top">
        <div class="page">
          <Logo />
          <nav aria-label="Pages">
            {[...PAGES].map(([to, title]) => (
              <a key={to} href={`#${to}`} aria-current={title === (id ? 'Fleet' : page) && 'page'}>
                {title}
              </a>
            ))}
          </nav>
          {status && <Badge tone={status.mode === 'enforce' ? 'info' : 'quiet'}>{capitalise(status.mode)}</Badge>}
          {isGone ? <Dot tone="bad">Offline</Dot> : status && <Pulse status={status} />}
          {status && <StopAll halts={status.halts} onDone={refreshStatus} />}
        </div>
        {isGone && (
          <p class="gone" role="alert">
            <strong>The proxy is not answering.</strong> {heardAt && `What you see is from ${formatMoment(heardAt)}. `}
            This page carries on by itself when it is back.
          </p>
        )}
      </header>
      <main ref={main} tabIndex={-1} class={isGone ? 'page stale' : 'page'}>
        <Inbox questions={questions} onDone={refresh} />
        {status && <Halts halts={status.halts} onDone={refreshStatus} />}
        {page === 'Usage' && <Usage query={query} />}
        {page === 'Keys' && <Keys status={status} onOrder={refreshStatus} />}
        {page === 'Overview' && <Overview status={status} query={query} />}
        {page === 'Fleet' && <Fleet query={query} />}
        {page === 'Coverage' && <Coverage />}
        {id && <Session key={id} id={id} query={query} />}
      </main>
      <footer class="page">
        <span>uhaa-proxy {status?.version}</span>
        <SignOut />
      </footer>
    </>
  );
}

function Pulse({ status }: { readonly status: StatusReport }): VNode {
  if (status.halts.some(({ client }) => client === null)) return <Dot tone="bad">Stopped</Dot>;
  if (status.status === 'ok') return <Dot tone="good">Live</Dot>;
  return (
    <a href="#/">
      <Dot tone="warn">Degraded</Dot>
    </a>
  );
}

function SignOut(): VNode {
  const [problem, setProblem] = useState<string>();
  const press = (): void => {
    setProblem(undefined);
    signOut().catch((cause: unknown) => setProblem(asApiError(cause).message));
  };
  return (
    <span>
      {problem && (
        <span role="alert" class="bad">
          You are still signed in. {problem}{' '}
        </span>
      )}
      <button type="button" class="plain" onClick={press}>
        Sign out
      </button>
    </span>
  );
}
