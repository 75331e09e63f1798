import { asFields, asList, contentText, parseJson } from '../../base/json.ts';
import type { ToolCall, Turn } from '../../policy/facts.ts';
import type { Policy } from '../../policy/policy.ts';
import { readChatCall } from '../chat/request.ts';
import type { Body } from '../request/body.ts';
import type { History } from '../request/history.ts';
import { AIDER_ASKS, AIDER_BLOCKS } from './aider.ts';
import { JSON_ACTION } from './blobs.ts';
import { CELLS, CellHistory, mentionsCells, offersCells } from './cells.ts';
import { formsAnswered, formsPrompted, isAutomatic, USUAL_FORMS } from './evidence.ts';
import { callsIn, type TextForm } from './form.ts';
import { tagged } from './tags.ts';

/** What is known of the client before its request's body is read. */
export interface ClientHints {
  readonly textCalls: Policy['textCalls'];
  /** The product in its `User-Agent`. */
  readonly agent: string | null;
}

/** Forms that an agent runs although its prompt never asks for them. It sends such a call back as a native one. */
const UNASKED_FORMS = new Map<string | null, TextForm>([['QwenCode', tagged(['invoke'])]]);
const SYSTEM_WITHIN_ITEMS = 4;
/** smolagents adds this to a reply that it sends back, with a Python list of the calls that it made. */
const CALLS_MADE = 'Calling tools:\n[';
const LONGEST_CALLS_MADE = 256 * 1024;
const PYTHON_LITERAL = /'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|\b(?:True|False|None)\b/gs;

/** A conversation in which commands that are written as text are calls, and the messages that answer them results. */
export class TextConversation {
  readonly #body: Body;
  readonly #sent: History;
  readonly #offersTools: () => boolean;
  readonly #hints: ClientHints;
  readonly #turns = new Map<number, Turn>();
  #read: History | undefined;
  #defined: ReadonlySet<string | undefined> | undefined;
  #forms: readonly TextForm[] | undefined;
  #system: string | undefined;

  constructor(body: Body, history: History, offersTools: () => boolean, hints: ClientHints) {
    this.#body = body;
    this.#sent = history;
    this.#offersTools = offersTools;
    this.#hints = hints;
  }

  /** The forms that the client would run if the reply held them. */
  replyForms(): readonly TextForm[] {
    const { textCalls } = this.#hints;
    if (textCalls === 'off') return [];
    const cells = textCalls === 'on' || this.#history instanceof CellHistory ? CELLS : undefined;
    return [cells, this.#agentsOwnForm(), ...this.#askedForms()].filter((form) => form !== undefined);
  }

  /** The text in which the agent may show its forms by example. */
  prompt(): string {
    return `${this.systemPrompt()}\n${this.#history.opening()}`;
  }

  /** An agent that runs Python lists its tools as functions in its prompt. */
  definesTool(name: string): boolean {
    if (this.#askedForms().length === 0) return false;
    this.#defined ??= new Set(Array.from(this.systemPrompt().matchAll(/\bdef (\w+)\(/g), ([, each]) => each));
    return this.#defined.has(name);
  }

  turn(age: number): Turn | undefined {
    const sent = this.#history.turn(age);
    if (!sent || sent.role === 'tool' || this.#askedForms().length === 0) return sent;
    if (sent.role === 'assistant' && sent.calls[0]?.inText) return sent;
    const turn =
      this.#turns.get(age) ?? (sent.role === 'assistant' ? this.#withCalls(sent) : this.#asAnswer(sent, age));
    this.#turns.set(age, turn);
    return turn;
  }

  get #history(): History {
    this.#read ??= this.#hasCells() ? new CellHistory(this.#sent) : this.#sent;
    return this.#read;
  }

  #hasCells(): boolean {
    if (this.#hints.textCalls === 'off') return false;
    return offersCells(this.#sent) || (!this.#offersTools() && mentionsCells(this.systemPrompt()));
  }

  systemPrompt(): string {
    this.#system ??= systemPrompt(this.#body);
    return this.#system;
  }

  #withCalls(sent: Turn & { role: 'assistant' }): Turn {
    const added = sent.text.lastIndexOf(CALLS_MADE);
    const said = added < 0 ? sent.text : sent.text.slice(0, added).trimEnd();
    // smolagents closes a block even where none was opened.
    const text = said.endsWith('</code>') && !said.includes('<code>') ? said.slice(0, -'</code>'.length) : said;
    const written = callsIn(text, this.#askedForms());
    const calls = written.length > 0 || added < 0 ? written : callsMade(sent.text.slice(added + CALLS_MADE.length - 1));
    return { ...sent, text, calls: [...sent.calls, ...calls] };
  }

  #asAnswer(sent: Turn & { role: 'person' }, age: number): Turn {
    const before = this.#history.turn(age + 1)?.role === 'assistant' ? this.turn(age + 1) : undefined;
    const isResult = before?.role === 'assistant' && (before.calls.length > 0 || isAutomatic(sent.text));
    return isResult ? { role: 'tool', results: [{ callId: '', text: sent.text }] } : sent;
  }

  /** These forms count only in a reply. In aider, the message after a block is a person's, and not the block's result. */
  #agentsOwnForm(): TextForm | undefined {
    const isAider = !this.#offersTools() && this.prompt().includes(AIDER_ASKS);
    return isAider ? AIDER_BLOCKS : UNASKED_FORMS.get(this.#hints.agent);
  }

  #askedForms(): readonly TextForm[] {
    this.#forms ??= this.#findForms();
    return this.#forms;
  }

  #findForms(): readonly TextForm[] {
    const { textCalls } = this.#hints;
    if (textCalls === 'off') return [];
    const shown = this.#offersTools() ? this.#formsBesideTools() : this.#formsShown();
    return textCalls === 'on' ? [...new Set([...shown, ...USUAL_FORMS])] : shown;
  }

  #formsShown(): readonly TextForm[] {
    const prompted = formsPrompted(this.systemPrompt(), () => this.#history.opening());
    return [...prompted, ...formsAnswered(this.#history, (said) => callsIn(said, prompted).length > 0)];
  }

  /**
   * An agent with native tools only quotes commands, so its long prompt is not read. But one that requires a call, or
   * sets a stop sequence, may take a call from the text when it gets no native one.
   */
  #formsBesideTools(): readonly TextForm[] {
    const body = this.#body;
    const insists = body.value('tool_choice') === 'required' || body.has('stop') || body.has('stop_sequences');
    return insists && /\nAction:\s*\{/.test(this.systemPrompt()) ? [JSON_ACTION] : [];
  }
}

/** The system prompt, wherever the API keeps it: under a key of its own, or in the first messages. */
function systemPrompt(body: Body): string {
  const parts = ['system', 'instructions', 'systemInstruction', 'system_instruction'].map((key) => {
    const value = body.value(key);
    return asFields(value).parts ?? value;
  });
  const items = body.list(body.has('messages') ? 'messages' : 'input');
  for (let index = 0; index < SYSTEM_WITHIN_ITEMS; index++) {
    const item = items.fromStart(index);
    if (item?.role !== 'system' && item?.role !== 'developer') break;
    parts.push(item.content);
  }
  return parts
    .map((part) => contentText(part, '\n'))
    .join('\n')
    .trim();
}

function callsMade(list: string): ToolCall[] {
  const json = list
    .slice(0, LONGEST_CALLS_MADE)
    .replace(PYTHON_LITERAL, (literal, single?: string, double?: string) => {
      const inside = single ?? double;
      if (inside === undefined) return literal === 'None' ? 'null' : literal.toLowerCase();
      return `"${inside.replace(/\\.|"/gs, (each) => ({ '"': '\\"', "\\'": "'", '\\x': '\\u00' })[each] ?? each)}"`;
    });
  return asList(parseJson(json)).map(readChatCall);
}
