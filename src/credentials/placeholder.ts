// A placeholder holds only letters, digits and underscores, so no file format, shell or JSON needs to escape it.

export const PREFIX = 'UHAA_SECRET_';
export const PLACEHOLDER = /UHAA_SECRET_(?:(?!UHAA_)[A-Z_]){1,30}_[\da-f]{12}/g;
/** Also one that a model has shortened or put in another case. */
const LIKE_A_PLACEHOLDER = /uhaa_secret_\w{1,30}_[\da-f]{4}/i;
const UNFINISHED = /UHAA_SECRET_[A-Z_]{0,31}[\da-f]{0,11}$/;
const LONGEST = 60;

/** `digest` is a keyed digest of the value, in base64url. */
export function placeholderFor(kind: string, digest: string): string {
  return `${PREFIX}${kind.toUpperCase()}_${Buffer.from(digest, 'base64url').toString('hex', 0, 6)}`;
}

export function holdsPlaceholder(text: string): boolean {
  return LIKE_A_PLACEHOLDER.test(text);
}

/** How many characters at the end of the text may be the start of a placeholder. */
export function unfinishedAtEnd(text: string): number {
  const end = text.slice(-LONGEST);
  const [unfinished] = UNFINISHED.exec(end) ?? [];
  if (unfinished) return unfinished.length;
  const start = end.slice(Math.max(0, end.lastIndexOf('U')));
  return PREFIX.startsWith(start) ? start.length : 0;
}
