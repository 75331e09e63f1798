import { asFields, asList, asText, contentText, isObject, type Json } from '../../base/json.ts';
import { joinSaid, type Turn } from '../../policy/facts.ts';
import type { Body, List } from './body.ts';

export interface History {
  readonly messageCount: number;
  turn(age: number): Turn | undefined;
  opening(): string;
}

/** Reads one item of a history. Returns undefined if the item is not a turn. */
export type ItemReader = (item: Json) => Turn | undefined;

const NOTICE = /^\s*<(system-(?:reminder|interrupt))[\s>]/;
/** The most items that are joined into one turn. Once a turn has this many, nothing older is read. */
const MOST_JOINED = 10_000;
const MOST_NOTICES = 16;
const OPENING_WITHIN_ITEMS = 4;

/** A list of messages, parsed from its end and only as far back as anybody asks. */
export class ListedHistory implements History {
  readonly messageCount: number;
  readonly #list: List;
  readonly #readItem: ItemReader;
  readonly #turns: Turn[] = [];
  #opening: string | undefined;
  #itemsRead = 0;
  /** An item that was read in order to find the start of the last turn. It belongs to the turn before that. */
  #readAhead: Turn | undefined;

  constructor(list: List, readItem: ItemReader) {
    this.messageCount = list.count;
    this.#list = list;
    this.#readItem = readItem;
  }

  turn(age: number): Turn | undefined {
    while (this.#turns.length <= age) {
      const newest = this.#nextItem();
      if (!newest) return undefined;
      this.#turns.push(newest.role === 'person' ? newest : this.#joinNeighbours(newest));
    }
    return this.#turns[age];
  }

  opening(): string {
    for (let index = 0; this.#opening === undefined && index < OPENING_WITHIN_ITEMS; index++) {
      const turn = this.#readItem(this.#list.fromStart(index) ?? {});
      if (turn?.role === 'person') this.#opening = turn.text;
    }
    return this.#opening ?? '';
  }

  #joinNeighbours(newest: Turn): Turn {
    const items = [newest];
    let item = this.#nextItem();
    for (; item?.role === newest.role; item = this.#nextItem()) {
      if (items.push(item) === MOST_JOINED) this.#itemsRead = this.#list.count;
    }
    this.#readAhead = item;
    items.reverse();
    if (newest.role === 'tool') {
      return { role: 'tool', results: items.flatMap((part) => (part.role === 'tool' ? part.results : [])) };
    }
    const parts = items.filter((part) => part.role === 'assistant');
    return { role: 'assistant', ...joinSaid(parts), ...(parts.length > 1 && { items: parts }) };
  }

  #nextItem(): Turn | undefined {
    let turn = this.#readAhead;
    this.#readAhead = undefined;
    while (!turn) {
      const item = this.#list.fromEnd(this.#itemsRead);
      if (!item) return undefined;
      this.#itemsRead++;
      turn = this.#readItem(item);
      if (turn?.role === 'person' && isRuntimeNotice(turn.text)) turn = undefined;
    }
    return turn;
  }
}

/** Whether the text is only an agent runtime's reminders or warnings, which are sent in the user's role. */
function isRuntimeNotice(text: string): boolean {
  let rest = text;
  for (let notices = 0; notices < MOST_NOTICES; notices++) {
    const tag = NOTICE.exec(rest)?.[1];
    const end = tag ? rest.indexOf(`</${tag}>`) : -1;
    if (end < 0) return false;
    rest = rest.slice(end + `</${tag}>`.length).trimStart();
    if (rest === '') return true;
  }
  return false;
}

/** A bare prompt is one message from a person. */
export function promptHistory(body: Body, key: string): History {
  const messageCount = body.has(key) ? 1 : 0;
  let text: string | undefined;
  const opening = (): string => {
    text ??= contentText(body.value(key), '\n');
    return text;
  };
  return {
    messageCount,
    opening,
    turn: (age) => (age === 0 && messageCount > 0 ? { role: 'person', text: opening() } : undefined),
  };
}

export function personTurn(content: unknown, images: readonly unknown[] = []): Turn {
  const text = contentText(content, '\n');
  const media = [...asList(content).filter((part) => isObject(part) && asFields(part).text === undefined), ...images];
  return media.length > 0 ? { role: 'person', text, media: media.map(resultPart).join() } : { role: 'person', text };
}

/** Parts that are not text count too, so that two different screenshots are two different results. */
export function resultTurn(callId: string, content: unknown): Turn & { role: 'tool' } {
  const text = Array.isArray(content) ? content.map(resultPart).join('\n') : asText(content);
  return { role: 'tool', results: [{ callId, text }] };
}

function resultPart(part: unknown): string {
  if (typeof part === 'string') return part;
  const { cache_control: _movesEveryTurn, ...fields } = asFields(part);
  return asText(fields.text ?? fields);
}
