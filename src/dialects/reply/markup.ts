import { parseJson } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';

const OPENING = /<invoke\s+name=/;
const OPENING_TEXT = '<invoke name=';
const ENTITIES: Readonly<Record<string, string>> = { lt: '<', gt: '>', quot: '"', apos: "'", amp: '&' };

/**
 * Finds the `<invoke name="…"><parameter name="…">` markup that Qwen Code runs out of plain text. Qwen Code leaves
 * out markup in a code fence or amid much prose. We do not, as the text that it weighs is not quite the text we see.
 */
export class Markup {
  /** `possible`: the text ends in what may become an opening tag. */
  state: 'absent' | 'possible' | 'present' = 'absent';
  #text = '';

  add(text: string): void {
    this.#text += text;
    if (this.state === 'present') return;
    const opening = this.#text.search(OPENING);
    if (opening >= 0) {
      this.state = 'present';
      this.#text = this.#text.slice(opening);
      return;
    }
    const bracket = this.#text.lastIndexOf('<');
    const tail = bracket < 0 ? '' : this.#text.slice(bracket).replace(/\s+/g, ' ');
    this.#text = OPENING_TEXT.startsWith(tail) ? tail : '';
    this.state = this.#text ? 'possible' : 'absent';
  }

  calls(): ToolCall[] {
    return elements(this.#text, 'invoke').map(([name, inside]) => {
      const members = elements(inside, 'parameter').map(
        ([key, text]) => `${JSON.stringify(key)}:${parameterValue(text)}`,
      );
      return { id: '', name, arguments: `{${members.join(',')}}` };
    });
  }
}

/** The name and the inside of each element. One pattern for the whole of it would take quadratic time. */
function elements(text: string, tag: string): [name: string, inside: string][] {
  const opening = new RegExp(`<${tag}\\s+name=["']([^"']+)["']>`, 'g');
  const closing = `</${tag}>`;
  const found: [string, string][] = [];
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const end = text.indexOf(closing, opening.lastIndex);
    if (end < 0) break;
    found.push([match[1] as string, text.slice(opening.lastIndex, end)]);
    opening.lastIndex = end + closing.length;
  }
  return found;
}

/** As JSON text: a list or an object stands for itself, and all else is a string. */
function parameterValue(inside: string): string {
  const text = inside
    .replace(/^\n|\n$/g, '')
    .replace(/&(lt|gt|quot|apos|amp);/g, (_, entity: string) => ENTITIES[entity] as string);
  const trimmed = text.trim();
  return /^[[{]/.test(trimmed) && parseJson(trimmed) !== undefined ? trimmed : JSON.stringify(text);
}
