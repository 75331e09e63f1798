/** Such as `3 credentials (github token: 1, password: 2)`. */
export function countInWords(kinds: Readonly<Record<string, number>>): string {
  const total = Object.values(kinds).reduce((sum, count) => sum + count, 0);
  const each = Object.entries(kinds).map(([kind, count]) => `${kind.replaceAll('_', ' ')}: ${count}`);
  return `${total} credential${total === 1 ? '' : 's'} (${each.join(', ')})`;
}
