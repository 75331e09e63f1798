import { asCount, asString, isAbsent, type Json } from '../../base/json.ts';
import type { Bill, BilledInference, ReplyFacts, ToolCall, Usage } from '../../policy/facts.ts';
import type { TextScanner } from '../text/scanner.ts';
import { Repetition } from './repetition.ts';
import { statedCost } from './usage.ts';

/** Enough to reach the answer behind a model's inline reasoning, which is what a later request carries back. */
export const REPLY_TEXT_KEPT = 128 * 1024;
/**
 * A longer piece was generated before it was sent, so stopping it saves nothing, and it is not checked for repetition.
 */
const LONGEST_LIVE_PIECE = 16 * 1024;
export const CHARS_PER_TOKEN = 4;
/** The limit for all the calls in one reply together. Beyond it they count as unreadable. */
const MAX_CALL_CHARS = 16 * 1024 * 1024;
/** What keeping a piece of a call costs besides its text, so that empty pieces are bounded too. */
const PIECE_OVERHEAD = 64;

const MOST_DETAILS = 64;

type Figure = Exclude<keyof Usage, 'estimated'>;

/** What a reply has said so far, in a form that all dialects share. */
export class Tally {
  id: string | undefined;
  container: unknown;
  model: string | undefined;
  text = '';
  /** The length of all the text, including any that was not kept. */
  textLength = 0;
  state: ReplyFacts['state'] = 'open';
  /** Whether anything has arrived that a client might take as a call. */
  callSeen = false;
  hasMedia = false;
  unreadable = false;

  serviceTier: string | undefined;
  isRemote = false;
  /** Model invocations that the server's totals leave out. */
  otherInferences: readonly BilledInference[] = [];
  readonly serverTools: Record<string, number> = {};
  readonly scanner: TextScanner | undefined;
  readonly repetition = new Repetition();
  readonly #reported: Partial<Record<Figure, number>> = {};
  #details: BilledInference['report'];
  #callChars = 0;
  #outputChars = 0;
  #outputPieces = 0;

  constructor(scanner: TextScanner | undefined) {
    this.scanner = scanner;
  }

  identify(id: unknown, model: unknown): void {
    this.id ??= asString(id) || undefined;
    this.model = asString(model) || this.model;
  }

  /** Text of the first choice that the user sees. */
  addText(text: string): void {
    if (text === '') return;
    this.countOutput(text);
    this.textLength += text.length;
    if (this.text.length < REPLY_TEXT_KEPT) this.text += text.slice(0, REPLY_TEXT_KEPT - this.text.length);
    if (!this.scanner || (this.scanner.state === 'present' && !this.#hasRoomFor(text.length))) return;
    this.scanner.add(text);
    this.callSeen ||= this.scanner.state === 'present';
  }

  /** Output that is paid for and not kept, such as reasoning. Each part is given once, in order. */
  countOutput(text: string): void {
    this.countUnread(text.length);
    if (text.length <= LONGEST_LIVE_PIECE) this.repetition.add(text);
  }

  /** Output of which only the size is known. */
  countUnread(chars: number): void {
    this.#outputChars += chars;
    if (chars > 0) this.#outputPieces++;
  }

  /** Notes a call or a piece of one. False if there is no room to keep it. */
  admitCall({ id = '', name = '', arguments: text = '' }: Partial<ToolCall>): boolean {
    this.callSeen = true;
    return this.#hasRoomFor(id.length + name.length + text.length);
  }

  giveUp(): void {
    this.callSeen = true;
    this.unreadable = true;
  }

  finish(): void {
    if (this.state === 'open') this.state = 'finished';
  }

  fail(): void {
    this.state = 'failed';
  }

  /**
   * Records a count from the server. Some servers send zeros before or after the real count, so zero never replaces
   * one.
   */
  report(figure: Figure, value: unknown): void {
    const count = asCount(value);
    if (count !== undefined) this.#reported[figure] = count || (this.#reported[figure] ?? 0);
  }

  /** A stream may give its usage in parts, with null for what it has said before. */
  reportDetails(api: NonNullable<BilledInference['report']>['api'], usage: Json): void {
    const given = Object.entries(usage).filter(([, value]) => !isAbsent(value));
    const earlier = Object.entries(this.#details?.fields ?? {}).slice(0, MOST_DETAILS);
    if (given.length > 0) this.#details = { api, fields: Object.fromEntries([...earlier, ...given]) };
  }

  bill(inputEstimate: number): Bill {
    const { serviceTier, isRemote, serverTools: tools } = this;
    const inferences = [{ usage: this.usage(inputEstimate), report: this.#details }, ...this.otherInferences];
    return { inferences, usd: this.#details && statedCost(this.#details.fields), serviceTier, tools, isRemote };
  }

  usage(inputEstimate: number): Usage {
    const { input, output, cachedInput = 0, cacheWrite = 0 } = this.#reported;
    const outputEstimate = Math.max(this.#outputPieces, Math.ceil(this.#outputChars / CHARS_PER_TOKEN));
    const outputKnown = output !== undefined && (output > 0 || outputEstimate === 0);
    return {
      input: Math.max(input || inputEstimate, cachedInput + cacheWrite),
      cachedInput,
      cacheWrite,
      output: outputKnown ? output : outputEstimate,
      estimated: !input || !outputKnown,
    };
  }

  #hasRoomFor(chars: number): boolean {
    this.#callChars += chars + PIECE_OVERHEAD;
    if (this.#callChars > MAX_CALL_CHARS) this.giveUp();
    return this.#callChars <= MAX_CALL_CHARS;
  }
}
