// Open WebUI's code interpreter. The model writes a cell of Python in a tag. Open WebUI runs it, adds the cell and its
// output to the last assistant message, and asks the model to go on from there.

import type { Turn } from '../../policy/facts.ts';
import type { History } from '../request/history.ts';
import { callWithText } from './form.ts';
import { tagged } from './tags.ts';

const TAG = 'code_interpreter';
/** Open WebUI runs a cell only with these attributes, though it may leave them out when it sends the cell back. */
const OPENING = `<${TAG} type="code" lang="python">`;
const CLOSING = `</${TAG}>`;
const ANY_OPENING = /<code_interpreter(?:\s[^<>]{0,200})?>/;
/** Older versions use a fence, and newer ones a tag. A cell that printed nothing has neither. */
const OUTPUT = /^\s*(?:```output\n(.*?)\n```|<code_interpreter_output>(.*?)<\/code_interpreter_output>)/s;
/** The offer is in the person's newest message, which may be followed by the cells and by a message with their images. */
const OFFER_WITHIN_TURNS = 3;
/** The most cells that are read from one message. The loop rule looks back no further. */
const MOST_CELLS = 256;

export const CELLS = tagged([TAG]);

export function offersCells(history: History): boolean {
  for (let age = 0; age < OFFER_WITHIN_TURNS; age++) {
    const turn = history.turn(age);
    if (turn?.role === 'person' && mentionsCells(turn.text)) return true;
    if (age === 0 && turn?.role === 'assistant' && turn.text.includes(CLOSING)) return true;
  }
  return false;
}

export function mentionsCells(prompt: string): boolean {
  return prompt.includes(`<${TAG} type=`);
}

/** A history in which each cell is an assistant's turn with one call, and its output is a turn of results. */
export class CellHistory implements History {
  readonly messageCount: number;
  readonly #sent: History;
  readonly #turns: Turn[] = [];
  #turnsRead = 0;

  constructor(sent: History) {
    this.#sent = sent;
    this.messageCount = sent.messageCount;
  }

  turn(age: number): Turn | undefined {
    while (this.#turns.length <= age) {
      const turn = this.#sent.turn(this.#turnsRead);
      if (!turn) return undefined;
      const place = this.messageCount - this.#turnsRead++;
      const hasCells = turn.role === 'assistant' && turn.calls.length === 0 && turn.text.includes(CLOSING);
      this.#turns.push(...(hasCells ? turnsIn(turn.text, place).reverse() : [turn]));
    }
    return this.#turns[age];
  }

  opening(): string {
    return this.#sent.opening();
  }
}

/** Splits a message into turns. The message count does not grow as cells are added, so ids include the cell's index. */
function turnsIn(message: string, place: number): Turn[] {
  const pieces = message.split(CLOSING);
  const afterOutput = (piece = ''): string => piece.replace(OUTPUT, '');
  const turns: Turn[] = [];
  for (let index = Math.max(0, pieces.length - 1 - MOST_CELLS); index < pieces.length - 1; index++) {
    const [prose = '', code = ''] = afterOutput(pieces[index]).split(ANY_OPENING);
    const [, fenced, inTag] = OUTPUT.exec(pieces[index + 1] ?? '') ?? [];
    const id = `cell-${place}-${index}`;
    turns.push(
      { role: 'assistant', text: prose + OPENING + code + CLOSING, calls: [{ ...callWithText(TAG, code), id }] },
      { role: 'tool', results: [{ callId: id, text: fenced ?? inTag ?? '' }] },
    );
  }
  const rest = afterOutput(pieces.at(-1));
  return rest.trim() === '' ? turns : [...turns, { role: 'assistant', text: rest, calls: [] }];
}
