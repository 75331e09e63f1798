import { commandIn } from '../../dialects/text/command.ts';
import type { Outcome, RequestFacts, ToolCall, ToolResult, Turn } from '../../policy/facts.ts';
import type { Step } from '../../policy/loop.ts';
import { CALLS_COMPARED, type CallMark, type Digest, digestOfAll, markCall, namesIn } from '../../policy/marks.ts';
import { isSummary, personsPart, withoutCounter } from '../../policy/message.ts';
import { isNoteOnLoop } from '../../policy/notes.ts';
import { outcomeFor, outcomeOfAll, WAITING_AFTER_MS } from '../../policy/outcome.ts';
import type { ParsedCall } from '../../policy/parsed-call.ts';
import { hashOf } from '../../policy/phrases.ts';
import { essenceOfCall, essenceOfResult, withoutTimes } from '../../policy/step.ts';

export interface Marking {
  readonly digest: Digest;
  parse(call: ToolCall): ParsedCall;
}

export interface KeyedStep extends Step {
  /** Includes the call ids. Where those are unique, it tells a step that is resent from a step that is repeated. */
  readonly key: string;
  /** The digest of what followed in the user's role, if a person may have written it. */
  readonly message?: string | undefined;
}

/** A step in a request's history. Most steps are only looked up, so the costly digests wait for `inFull`. */
export interface SeenStep extends Pick<KeyedStep, 'key' | 'digest' | 'message'> {
  /** Empty where the model acted through text, or only talked. */
  readonly calls: readonly CallMark[];
  inFull(): KeyedStep & Outcome;
}

/** What the proxy saw of replies that a request under `previous_response_id` does not send back. */
export interface Unsent {
  readonly calls: readonly (readonly CallMark[])[];
  readonly words: string | undefined;
}

/** Neighbouring messages in the user's role. */
export interface Messages {
  /** The part of them that a person may have written. */
  readonly text: string;
  /** The age of the turn before them. */
  readonly end: number;
  /** They follow a summary, which stands for all that came before. */
  readonly isCompacted: boolean;
}

/** A call, with the essence of its result or else a host's digests of both. */
interface Part {
  readonly call: CallMark;
  /** Unset if the request does not carry it. */
  readonly sent?: ToolCall | undefined;
  readonly essence: string;
  readonly outcome?: Outcome | undefined;
}

const MESSAGES_READ = 64;
/** Scripts are read on the event loop, and a request can carry any number. The rest are compared as text. */
const MOST_UNFOLDED = 32;
const LONGEST_UNFOLDED = 8192;

export function messagesAt(request: RequestFacts, age: number): Messages {
  const texts = new Set<string>();
  let end = age;
  let isCompacted = false;
  for (let turn = request.turn(end); turn?.role === 'person' && end - age < MESSAGES_READ; turn = request.turn(++end)) {
    isCompacted ||= isSummary(turn.text, (request.turn(end + 1)?.role ?? 'person') === 'person');
    const own = isCompacted ? '' : personsPart(turn.text) + (turn.media ?? '');
    if (own !== '') texts.add(own);
  }
  return { text: [...texts].join('\n'), end, isCompacted };
}

export function digestOfMessage(text: string, digest: Digest): string | undefined {
  return text === '' ? undefined : digest(withoutTimes(withoutCounter(text)));
}

/** A reply that only comments on the tool results before it does no work, so all such replies count as the same. */
export function digestOfWords(text: string, before: Turn | undefined, digest: Digest): string {
  return before?.role === 'tool' ? '' : digest(withoutTimes(text.trim()));
}

/** The steps that a request's history ends in, the newest first. Each is read once, when it is asked for. */
export class StepReader {
  /** Set once the oldest step is read, if the client or the server has dropped what came before it. */
  isCut = false;
  readonly #request: RequestFacts;
  readonly #unsent: Unsent;
  readonly #digest: Digest;
  readonly #parse: Marking['parse'];
  readonly #steps: (SeenStep | undefined)[] = [];
  /** The age of the newest turn that is not read yet. */
  #next = 0;
  #unfoldsLeft = MOST_UNFOLDED;

  constructor(request: RequestFacts, unsent: Unsent, { digest, parse }: Marking) {
    this.#parse = parse;
    this.#request = request;
    this.#unsent = unsent;
    this.#digest = digest;
    this.#steps.push(this.#read());
  }

  get opensWithSummary(): boolean {
    return isSummary(this.#request.opening());
  }

  at(age: number): SeenStep | undefined {
    while (this.#steps.length <= age && this.#steps.at(-1)) this.#steps.push(this.#read());
    return this.#steps[age];
  }

  #read(): SeenStep | undefined {
    const request = this.#request;
    const isNewest = this.#next === 0;
    const { text, end, isCompacted } = messagesAt(request, this.#next);
    const hasMessages = end > this.#next;
    const turn = request.turn(end);
    // Some agents have the model give the summary, in answer to a message of their own.
    const isSummaryReply = turn?.role === 'assistant' && request.turn(end + 2) === undefined && this.opensWithSummary;
    this.isCut = isCompacted || isSummaryReply || (turn === undefined && !hasMessages);
    if (isSummaryReply || (this.isCut && !isNewest)) return undefined;

    this.#next = end + (turn?.role === 'tool' ? 2 : 1);
    if (turn?.role === 'tool') return this.#toolStep(turn.results, request.turn(end + 1), text);
    if (!hasMessages) return undefined;
    if (turn?.role === 'assistant') return this.#textStep(turn, request.turn(end + 1), text);
    const isAnswerUnsent = isNewest && request.previousReplyId !== undefined;
    return isAnswerUnsent ? this.#talk(this.#unsent.words ?? request.previousReplyId ?? '', text) : undefined;
  }

  #toolStep(results: readonly ToolResult[], before: Turn | undefined, text: string): SeenStep | undefined {
    const digest = this.#digest;
    const sent = before?.role === 'assistant' ? before.calls : undefined;
    // An agent that runs commands from text answers a reply that has none too, usually with a complaint.
    if (before?.role === 'assistant' && sent?.length === 0) {
      return this.#textStep(before, undefined, personsPart(results[0]?.text ?? ''));
    }
    const calls =
      sent?.slice(0, CALLS_COMPARED).map((call) => markCall(call, sent.length, digest)) ?? this.#unsentCalls(results);
    if (calls.length === 0) return undefined;
    const resultOf = resultFinder(results.slice(0, CALLS_COMPARED), digest);
    const parts = calls.map((call, index): Part => {
      const { text = '', outcome } = resultOf(call, index) ?? {};
      return { call, sent: sent?.[index], essence: essenceOfResult(text, calls.length), outcome };
    });
    return this.#stepOf(calls, parts, digestOfMessage(text, digest));
  }

  /** With no tools on offer, what follows a command in the text is its result, and no person's message. */
  #textStep(reply: Turn & { role: 'assistant' }, before: Turn | undefined, text: string): SeenStep {
    const digest = this.#digest;
    const command = this.#request.offersTools ? undefined : commandIn(reply.text);
    if (command === undefined) return this.#talk(digestOfWords(reply.text, before, digest), text);
    const sent = { id: '', name: 'text', arguments: command };
    return this.#stepOf([], [{ call: markCall(sent, 1, digest), sent, essence: essenceOfResult(text) }], undefined);
  }

  /** If no person wrote the message that follows, all of the model's replies count as the same. */
  #talk(words: string, text: string): SeenStep {
    const call = { id: '', name: '', digest: text === '' ? '' : words, polls: false };
    const step = this.#stepOf([], [{ call, essence: withoutTimes(withoutCounter(text)) }], undefined);
    const message = digestOfMessage(text, this.#digest);
    return {
      ...step,
      message,
      inFull: () => ({ ...step.inFull(), tools: [], form: 'talk', message, waitsAfterMs: WAITING_AFTER_MS }),
    };
  }

  /** A message after the results counts as part of the outcome. It is left out of the key, because clients drop old messages. */
  #stepOf(calls: readonly CallMark[], parts: readonly Part[], message: string | undefined): SeenStep {
    const digest = this.#digest;
    const own = digestOfAll(
      parts.map(({ call, essence, outcome }) => outcome?.digest ?? call.digest + digest(essence)),
      digest,
    );
    const key = digest(own + (this.#request.previousReplyId ?? calls.map((call) => call.id).join()));
    const inFull = (): KeyedStep & Outcome => {
      const marks = parts.map(({ call, sent }) => this.#unfolded(call, sent));
      const outcomes = parts.map(({ call, sent, essence, outcome }, index) => {
        const exchange = {
          mark: marks[index] ?? call,
          call: sent && essenceOfCall(sent, parts.length),
          result: essence,
        };
        return withMessage(outcome ?? outcomeFor(exchange, parts.length, digest), message);
      });
      const form = parts.every(({ sent }) => sent && isNoteOnLoop(sent.arguments)) ? 'note' : undefined;
      return { key, tools: namesIn(marks), message, form, ...outcomeOfAll(outcomes, digest) };
    };
    return { key, digest: own, message, calls, inFull };
  }

  #unfolded(mark: CallMark, call: ToolCall | undefined): CallMark {
    if (!call || call.arguments.length > LONGEST_UNFOLDED || this.#unfoldsLeft-- <= 0) return mark;
    return this.#parse(call).withInnerCalls(mark, this.#digest);
  }

  #unsentCalls([result]: readonly ToolResult[]): readonly CallMark[] {
    if (!result || this.#request.previousReplyId === undefined) return [];
    const id = this.#digest(result.callId);
    const issued = this.#unsent.calls;
    return issued.find((calls) => calls.some((call) => call.id === id)) ?? issued[0] ?? [];
  }
}

function withMessage(outcome: Outcome, message: string | undefined): Outcome {
  if (message === undefined) return outcome;
  const { digest, gist, phrases } = outcome;
  const words = [...phrases.words, hashOf(message)];
  return { ...outcome, digest: digest + message, gist: gist + message, phrases: { ...phrases, words } };
}

/** Pairs calls with results by id if the ids are unique, or else by order. */
function resultFinder(
  results: readonly ToolResult[],
  digest: Digest,
): (call: CallMark, index: number) => ToolResult | undefined {
  if (results.length === 1) return () => results[0];
  const byId = new Map(results.map((result) => [digest(result.callId), result]));
  return (call, index) => (byId.size === results.length && byId.get(call.id)) || results[index];
}
