// Control characters move a terminal's cursor; the bidirectional marks and line separators reorder what it shows.
const UNPRINTABLE = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Text from a client or a server, cut to length and made harmless in a terminal, a log or a report. */
export function printable(text: string, maxLength = 100): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return cut.replace(UNPRINTABLE, '\uFFFD');
}

/** With a capital and a full stop. */
export function sentence(clause: string): string {
  return clause.charAt(0).toUpperCase() + clause.slice(1) + (/[.!?]$/.test(clause) ? '' : '.');
}

/** A model's or a tool's name as the ledger keeps it. A longer one ends in `…`. */
export function recordedName(name: string): string {
  return printable(name, 256);
}
