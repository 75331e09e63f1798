import type { VNode } from 'preact';

export function Logo(): VNode {
  return (
    <span class="logo">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <rect width="24" height="24" rx="6" />
        <path d="M7.5 7v5.5a4.5 4.5 0 0 0 9 0V7" />
      </svg>
      <span>uhaa</span>
    </span>
  );
}
