// The page polls the proxy. The helpers here keep a poll from changing what a person is about to press.

import type { ComponentChildren, RefObject, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';

/** Longer than a double click, and about the time that it takes to notice a change. */
const SETTLE_MS = 600;
const LINGER_MS = 4000;

interface ButtonProps {
  readonly class?: string;
  readonly disabled: boolean;
  readonly onClick: () => void;
  readonly children: ComponentChildren;
}

/** A button that acts without a dialog. It cannot be pressed for a moment after it has appeared or moved. */
export function SteadyButton({ disabled, onClick, children, ...rest }: ButtonProps): VNode {
  const button = useRef<HTMLButtonElement>(null);
  const place = useRef<{ top?: number; timer?: number }>({});
  const [isSettled, setSettled] = useState(false);
  const noticeMove = (): boolean => {
    const top = Math.round((button.current?.getBoundingClientRect().top ?? 0) + scrollY);
    if (Math.abs(top - (place.current.top ?? Number.NaN)) <= 1) return false;
    clearTimeout(place.current.timer);
    place.current = { top, timer: window.setTimeout(() => setSettled(true), SETTLE_MS) };
    setSettled(false);
    return true;
  };
  useLayoutEffect(() => void noticeMove());
  return (
    <button
      {...rest}
      ref={button}
      type="button"
      disabled={disabled || !isSettled}
      onClick={() => noticeMove() || onClick()}
    >
      {children}
    </button>
  );
}

interface Kept<Item> {
  readonly key: string;
  readonly item: Item;
  /** The proxy no longer lists it. */
  readonly isGone: boolean;
}

/**
 * The items in the order in which they first appeared. One that has gone keeps its place for a few seconds, and for as
 * long as it is pinned or the pointer is over the area.
 */
export function useKeptInPlace<Item>(
  items: ReadonlyMap<string, Item>,
  area: RefObject<HTMLElement | null>,
  isPinned: (key: string) => boolean,
): Kept<Item>[] {
  const known = useRef(new Map<string, { item: Item; neededAt: number }>()).current;
  const now = Date.now();
  // A touch screen leaves `:hover` on whatever was tapped last.
  const isPointedAt = matchMedia('(hover: hover)').matches && area.current?.matches(':hover');
  for (const [key, item] of items) known.set(key, { item, neededAt: now });
  for (const [key, entry] of known) {
    if (isPinned(key)) entry.neededAt = now;
    if (now - entry.neededAt > LINGER_MS && !isPointedAt) known.delete(key);
  }
  return [...known].map(([key, { item }]) => ({ key, item, isGone: !items.has(key) }));
}
