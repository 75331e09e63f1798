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

/** The session's timeline, at the decision of this moment. */
export function momentHref(id: string, around: number): string {
  return hrefOf(`/sessions/${id}`, { around });
}

/** Goes there without adding to the history. */
export function replaceRoute(href: string): void {
  history.replaceState(null, '', href);
  dispatchEvent(new HashChangeEvent('hashchange'));
}

/** Scrolls to where this entry of the history was left, once its rows are there, and to the top for a new one. */
export function useScrollMemory(page: number, isLoaded: boolean): void {
  useLayoutEffect(() => {
    if (!isLoaded) return undefined;
    scrollTo(0, history.state?.scroll ?? 0);
    // Any way of leaving by a link begins with a click, Enter included.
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
