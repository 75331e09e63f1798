/** One case-blind expression from several, so that each can have a line and a comment of its own. */
export function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join('|'), 'i');
}

/** The same, for replacing every match. */
export function everyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(anyOf(...patterns), 'gi');
}
