/** For a pattern with the flag `y` or `g`. */
export function matchAt(pattern: RegExp, text: string, index: number): RegExpExecArray | null {
  pattern.lastIndex = index;
  return pattern.exec(text);
}

/** `matchAll` copies its pattern first, which takes longer than searching a short text. No match may be empty. */
export function matchesOf(pattern: RegExp, text: string): RegExpExecArray[] {
  const matches: RegExpExecArray[] = [];
  for (let match = matchAt(pattern, text, 0); match; match = pattern.exec(text)) matches.push(match);
  return matches;
}
