import { useEffect, useState } from 'preact/hooks';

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

export function hrefOf(path: string, query: Readonly<Record<string, string | number>> = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `#${path}${given.length > 0 ? `?${new URLSearchParams(given)}` : ''}`;
}

export function sessionHref(id: string, before = 0): string {
  return hrefOf(`/sessions/${id}`, { before });
}

/** Goes there without adding to the history. */
export function replaceRoute(href: string): void {
  history.replaceState(null, '', href);
  dispatchEvent(new HashChangeEvent('hashchange'));
}
