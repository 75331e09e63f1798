import type { ToolCall } from '../../policy/facts.ts';
import { callsIn, type TextForm } from './form.ts';

const patterns = new WeakMap<TextForm, RegExp>();

/** Scans a reply's text, however it is chunked, for the first opening mark, and keeps everything from there on. */
export class TextScanner {
  /** `possible`: the text ends in what may become a mark. */
  state: 'absent' | 'possible' | 'present' = 'absent';
  readonly #forms: readonly TextForm[];
  #text = '';

  constructor(forms: readonly TextForm[]) {
    this.#forms = forms;
  }

  add(piece: string): void {
    this.#text += piece;
    if (this.state === 'present') return;
    const text = this.#text;
    const starts = this.#forms.map((form) => text.search(patternOf(form))).filter((start) => start >= 0);
    const kept = text.slice(Math.min(text.length, ...starts));
    this.#text = kept;
    if (kept === '') this.state = 'absent';
    else
      this.state = this.#forms.some(({ marks }) => marks.some((mark) => kept.includes(mark))) ? 'present' : 'possible';
  }

  /** The text from the first mark on. */
  get kept(): string {
    return this.#text;
  }

  calls(): ToolCall[] {
    return callsIn(this.#text, this.#forms);
  }
}

/** Matches a mark, or as much of one as the text ends in: `<a>` becomes `<(?:a|$)(?:>|$)`. */
function patternOf(form: TextForm): RegExp {
  const escaped = (char: string): string => char.replace(/[{.]/, '\\$&');
  const source = (mark: string): string =>
    [...mark].map((char, at) => (at === 0 ? escaped(char) : `(?:${escaped(char)}|$)`)).join('');
  const pattern = patterns.get(form) ?? new RegExp(form.marks.map(source).join('|'));
  patterns.set(form, pattern);
  return pattern;
}
