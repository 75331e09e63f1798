// Control characters move a terminal's cursor; the bidirectional marks and line separators reorder what it shows.
const UNPRINTABLE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Truncates text from a client or a server, and makes it safe to show in a terminal, a log or a report. */
export function printable(text: string, maxLength = 100): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return cut.replace(UNPRINTABLE, '\uFFFD');
}

// Matches control characters, zero-width characters and those that only look like a space.
const UNSEEN = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Escapes each character that a reader could miss, as JSON does: `\u202e`. Line breaks stay, and nothing is cut. */
export function visible(text: string): string {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(UNSEEN, (character) => (character === '\t' ? '\\t' : character.split('').map(escaped).join('')));
}

/** Capitalises a clause and ends it with a full stop. */
export function sentence(clause: string): string {
  return withFullStop(clause.charAt(0).toUpperCase() + clause.slice(1));
}

/** Adds a full stop but keeps the case, for text that a person wrote, such as "iPhone". */
export function withFullStop(words: string): string {
  return /[.!?]$/.test(words) ? words : `${words}.`;
}

/** A model's or a tool's name as the ledger keeps it. A longer one ends in `…`. */
export function recordedName(name: string): string {
  return printable(name, 256);
}

/** The text as one word of a shell command, quoted only if it needs to be. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
