import type { VNode } from 'preact';
import { parseObject } from '../../base/json.ts';
import { visible } from '../../base/text.ts';
import { holdsPlaceholder } from '../../credentials/placeholder.ts';
import { PLACEHOLDER_NOTE } from '../../credentials/words.ts';

/** In a longer text, the flagged lines could be out of sight, so they are repeated above it. */
const LINES_IN_SIGHT = 16;

/** A flagged call, whole. Its hidden characters were spelled out when it was stored. */
export function CallText({
  text,
  flagged = [],
}: {
  readonly text: string;
  readonly flagged?: readonly number[];
}): VNode {
  const lines = text.split('\n');
  return (
    <>
      {holdsPlaceholder(text) && <p class="quiet">{PLACEHOLDER_NOTE}</p>}
      {lines.length > LINES_IN_SIGHT && flagged.length > 0 && (
        <pre class="call-text flagged-lines">
          {flagged.map((number) => (
            <mark key={number} data-line={`Line ${number} of ${lines.length}: `}>{`${lines[number - 1]}\n`}</mark>
          ))}
        </pre>
      )}
      <pre class="call-text">
        {lines.map((line, index) => {
          const ended = index + 1 < lines.length ? `${line}\n` : line;
          return flagged.includes(index + 1) ? <mark>{ended}</mark> : ended;
        })}
      </pre>
    </>
  );
}

/** `keep_flagged` stores a call's arguments as JSON. This gives a lone one as it would be typed, and names the others. */
export function keptAsTyped(kept: string): string {
  const fields = Object.entries(parseObject(kept) ?? {});
  const shown = fields.map(([name, value]) => {
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    return fields.length > 1 ? `${name}: ${text}` : text;
  });
  return fields.length > 0 ? visible(shown.join('\n')) : kept;
}
