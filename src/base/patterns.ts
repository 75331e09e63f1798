/** Joins patterns into one case-insensitive expression, so that each can have its own line and comment. */
export function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join('|'), 'i');
}

/** Like `anyOf`, with the global flag, for replacing every match. */
export function everyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(anyOf(...patterns), 'gi');
}
