/** Such as `3 credentials (github token: 1, password: 2)`. */
export function countInWords(kinds: Readonly<Record<string, number>>): string {
  const total = Object.values(kinds).reduce((sum, count) => sum + count, 0);
  const each = Object.entries(kinds).map(([kind, count]) => `${kind.replaceAll('_', ' ')}: ${count}`);
  return `${total} credential${total === 1 ? '' : 's'} (${each.join(', ')})`;
}

/** Shown beside a call in which a credential was replaced before the call was stored. */
export const PLACEHOLDER_NOTE =
  'Each UHAA_SECRET_… below stands for a credential. If you allow the call, it runs with the real value.';
