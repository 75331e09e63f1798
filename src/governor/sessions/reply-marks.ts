import { joinSaid, type RequestFacts, type Said, type Turn } from '../../policy/facts.ts';
import { CALLS_KEPT, type Digest } from '../../policy/marks.ts';
import { refusalIn } from '../../policy/refusal.ts';
import { essenceOfCall } from '../../policy/step.ts';
import type { ReplyMark } from '../../store/types.ts';

// A reply is marked once when it goes out, and again when a request carries it back. Only digests are kept.

export interface Carried {
  readonly mark: ReplyMark;
  /** From the closest match to the loosest that is still enough. */
  readonly keys: readonly [string, ...string[]];
}

/** How far back from a request's end its newest assistant turn is looked for. */
const TURNS_SEARCHED = 1000;
const TEXT_COMPARED = 1000;
/** A shorter reply, such as "OK", could belong to any conversation, so the prompt must match too. */
const DISTINCTIVE_LENGTH = 24;
/** The parts of a context only tell equal replies apart, so they can be short. */
const PART_LENGTH = 8;
const CELL = /<code_interpreter\b[^>]*>(.*?)(?:<\/code_interpreter>.*|$)/s;

/** `prompt` is the turn that the reply answered. Null if the reply says nothing. */
export function markOfReply(
  said: Said,
  request: RequestFacts,
  prompt: Turn | undefined,
  digest: Digest,
): ReplyMark | null {
  // A call in the text is covered by the text. It may not be recognised as a call until its result has come.
  const calls = said.calls.filter((call) => !call.inText);
  const names = calls.map((call) => `\n${call.name}`).join('');
  const reply = comparable(refusalIn(said.text)?.text ?? said.text) + names;
  if (reply === '') return null;
  const parts = [
    request.opening().slice(-TEXT_COMPARED).trim(),
    textOf(prompt).slice(-TEXT_COMPARED).trim(),
    calls.map((call) => call.id).join(''),
    calls
      .slice(0, CALLS_KEPT)
      .map((call) => essenceOfCall(call, calls.length))
      .join(''),
  ].map((part) => part && digest(part).slice(0, PART_LENGTH));
  return { reply: digest(reply), context: [...parts, request.messageCount].join('.') };
}

/** For a reply that a later request names in `previous_response_id`. */
export function markOfId(id: string, digest: Digest): ReplyMark {
  return { reply: digest(`id\n${id}`), context: '....0' };
}

/** The ways to read the newest reply that a request carries, the likeliest first. */
export function* carriedBy(request: RequestFacts, digest: Digest): Generator<Carried> {
  if (request.previousReplyId !== undefined) {
    const mark = markOfId(request.previousReplyId, digest);
    yield { mark, keys: keysOf(mark) };
    return;
  }
  for (let age = 0, turn = request.turn(0); turn && age < TURNS_SEARCHED; turn = request.turn(++age)) {
    if (turn.role !== 'assistant' || (turn.text.trim() === '' && turn.calls.length === 0)) continue;
    for (const [said, prompt] of readingsOf(turn, request.turn(age + 1))) {
      const mark = markOfReply(said, request, prompt, digest);
      if (mark) yield { mark, keys: keysOf(mark, said.text.length >= DISTINCTIVE_LENGTH) };
    }
    return;
  }
}

/**
 * Assistant items side by side are usually one reply. But the model may have gone on from the earlier ones, or the
 * client may have put a message of its own before or after the reply.
 */
function* readingsOf(
  turn: Turn & { role: 'assistant' },
  before: Turn | undefined,
): Generator<[Said, Turn | undefined]> {
  yield [turn, before];
  const { items = [] } = turn;
  // A reply is one item, or in Responses often two: its text and its call.
  for (const length of [1, 2].filter((each) => each < items.length)) {
    const last = joinSaid(items.slice(-length));
    yield [last, { role: 'assistant', ...joinSaid(items.slice(0, -length)) }];
    yield [last, before];
  }
  if (items.length > 1) yield [joinSaid(items.slice(0, -1)), before];
}

/**
 * Returns several lookup keys, because a client may drop the opening, edit an old prompt, or rewrite a call's id or
 * arguments.
 */
export function keysOf({ reply, context }: ReplyMark, isDistinctive = true): Carried['keys'] {
  const [opening, prompt, ids, args] = context.split('.');
  const key = (...parts: (string | undefined)[]): string => `${reply}.${parts.join('.')}`;
  const closest = key(opening, prompt, ids, args);
  if (args) return [closest, key(prompt, ids), key(opening, prompt, args), key(ids, args)];
  return isDistinctive ? [closest, key(prompt), reply] : [closest, key(prompt)];
}

/** The message count of the request that the reply answered. */
export function messageCountOf({ context }: ReplyMark): number {
  return Number(context.slice(context.lastIndexOf('.') + 1));
}

function textOf(turn: Turn | undefined): string {
  return turn?.role === 'tool' ? turn.results.map((result) => result.text).join('') : (turn?.text ?? '');
}

/**
 * Normalises a reply's text. Before sending a reply back, clients trim and re-wrap it, and drop or fold its reasoning.
 * A client whose stop sequence is a closing tag adds that tag. Open WebUI rewrites a cell's tag, and drops what follows
 * it.
 */
function comparable(text: string): string {
  const reasoning = /^\s*<(think|details)\b/.exec(text)?.[1];
  const closing = reasoning ? text.indexOf(`</${reasoning}>`) : -1;
  const start = reasoning && closing >= 0 ? closing + `</${reasoning}>`.length : 0;
  return text
    .slice(start, start + 2 * TEXT_COMPARED)
    .replace(CELL, '$1')
    .replace(/\s+/g, '')
    .replace(/<\/\w+>$/, '')
    .slice(0, TEXT_COMPARED / 2);
}
