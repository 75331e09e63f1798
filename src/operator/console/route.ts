import { useEffect, useLayoutEffect, useState } from 'preact/hooks';

/** What follows the `#`, such as `/fleet?search=codex`. */
export interface Route {
  readonly path: string;
  readonly query: URLSearchParams;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    follow();
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  const [, path = '', query] = /^#?([^?]*)\??(.*)$/.exec(hash) ?? [];
  return { path, query: new URLSearchParams(query) };
}

export function hrefOf(path: string, query: Readonly<Record<string, string | number>>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ''}`;
}

export function sessionHref(id: string, before = 0): string {
  return hrefOf(`/sessions/${id}`, { before });
}

/** A link to the decision at this time in the session's timeline. */
export function momentHref(id: string, around: number): string {
  return hrefOf(`/sessions/${id}`, { around });
}

/** Navigates without adding an entry to the browser's history. */
export function replaceRoute(href: string): void {
  history.replaceState(null, '', href);
  dispatchEvent(new HashChangeEvent('hashchange'));
}

/** Restores the scroll position of this history entry once its rows have loaded. A new entry starts at the top. */
export function useScrollMemory(page: number, isLoaded: boolean): void {
  useLayoutEffect(() => {
    if (!isLoaded) return undefined;
    scrollTo(0, history.state?.scroll ?? 0);
    // Following a link always fires a click event, even with the Enter key.
    const remember = (): void => history.replaceState({ scroll: scrollY }, '');
    addEventListener('click', remember, true);
    return () => removeEventListener('click', remember, true);
  }, [page, isLoaded]);
}

/** A tab that a script opens gets a copy of this tab's sign-in, and one that the browser opens does not. */
export function openInSignedInTab(event: MouseEvent): void {
  const link = event.target instanceof Element ? event.target.closest('a[href^="#"]') : null;
  const isForNewTab = event.button === 1 || (event.button === 0 && (event.ctrlKey || event.metaKey || event.shiftKey));
  if (link instanceof HTMLAnchorElement && isForNewTab && open(link.href)) event.preventDefault();
}
