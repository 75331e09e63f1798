import { setTimeout as sleep } from 'node:timers/promises';
import type { ReplyFacts, RequestFacts, Turn } from '../dialects/types.ts';
import { refusalIn } from '../policy/refusal.ts';
import type { Ledger, ReplyMark } from '../store/types.ts';
import type { Digest } from './digest.ts';
import { Recent } from './recent.ts';

type Reply = Pick<ReplyFacts, 'id' | 'text' | 'calls'>;

interface Candidate {
  readonly session: string;
  readonly messageCount: number;
  continued: boolean;
}

const REPLIES_KEPT = 4000;
const CANDIDATES_KEPT = 8;
/** How far back from a request's end its newest assistant turn is looked for. */
const TURNS_SEARCHED = 8;
const TEXT_COMPARED = 1000;
/** A shorter reply, such as "OK", could belong to any conversation, so the prompt must match too. */
const DISTINCTIVE_LENGTH = 24;
/** Time for another replica's row to land. */
const REPLICA_LAG_MS = 60;

/** Finds the session of a request that names none, by the reply that it carries as its newest assistant turn. */
export class ReplyIndex {
  readonly #ledger: Ledger;
  readonly #digest: Digest;
  readonly #candidates = new Recent<Candidate[]>(REPLIES_KEPT);
  /** Replies that the store does not know either: few-shot examples come back with every request. */
  readonly #unknown = new Recent<true>(REPLIES_KEPT);

  constructor(ledger: Ledger, digest: Digest) {
    this.#ledger = ledger;
    this.#digest = digest;
  }

  /** Returns the mark for the ledger, which outlives this process. */
  remember(client: string, session: string, request: RequestFacts, reply: Reply): ReplyMark | null {
    const byText = this.#markOf(client, reply, request.turn(0), request.messageCount);
    const byId = reply.id === undefined ? null : this.#markOfId(client, reply.id);
    if (byText) this.#add(byText, session);
    if (byId) this.#add(byId, session);
    return request.previousReplyId === undefined ? byText : byId;
  }

  /** Undefined where there is no such reply, or any doubt. */
  async sessionOf(client: string, request: RequestFacts): Promise<string | undefined> {
    const carried = this.#carriedBy(client, request);
    if (!carried) return undefined;
    const { mark, distinctive } = carried;
    const keys = keysOf(mark).slice(0, distinctive ? undefined : -1);
    const { shared } = this.#ledger;

    if (shared || !keys.some((key) => this.#candidates.get(key))) {
      if (!shared && this.#unknown.get(mark.reply)) return undefined;
      const found = await this.#fetch(mark, request.messageCount);
      if (shared && !found) await sleep(REPLICA_LAG_MS).then(() => this.#fetch(mark, request.messageCount));
    }
    const candidates = keys.map((key) => this.#candidates.get(key)).find(Boolean) ?? [];
    const chosen = soleCandidate(candidates, request.messageCount);
    if (chosen) chosen.continued = true;
    return chosen?.session;
  }

  /** Learns what the store knows of a reply, and tells whether that includes the very exchange that was carried. */
  async #fetch(mark: ReplyMark, messageCount: number): Promise<boolean> {
    const rows = await this.#ledger.repliesLike(mark.reply);
    if (rows?.length === 0) this.#unknown.set(mark.reply, true);
    for (const { session, context } of rows?.toReversed() ?? []) this.#add({ reply: mark.reply, context }, session);
    const closest = this.#candidates.get(keysOf(mark)[0] ?? '');
    return closest?.some((candidate) => candidate.messageCount < messageCount) ?? false;
  }

  #carriedBy(client: string, request: RequestFacts): { mark: ReplyMark; distinctive: boolean } | undefined {
    if (request.previousReplyId !== undefined) {
      return { mark: this.#markOfId(client, request.previousReplyId), distinctive: true };
    }
    for (let age = 0; age < TURNS_SEARCHED; age++) {
      const turn = request.turn(age);
      if (turn === undefined) return undefined;
      if (turn.role !== 'assistant') continue;
      const mark = this.#markOf(client, turn, request.turn(age + 1), 0);
      if (mark) return { mark, distinctive: turn.calls.length > 0 || turn.text.length >= DISTINCTIVE_LENGTH };
    }
    return undefined;
  }

  #markOf(client: string, reply: Omit<Reply, 'id'>, prompt: Turn | undefined, messageCount: number): ReplyMark | null {
    // Clients re-serialise arguments, and some rewrite ids, so only the names are certain to come back.
    const said = comparable(refusalIn(reply.text) ?? reply.text) + reply.calls.map((call) => `\n${call.name}`).join('');
    if (said === '') return null;
    const asked = prompt?.role === 'tool' ? prompt.results.map((result) => result.text).join('') : (prompt?.text ?? '');
    const ids = reply.calls.map((call) => call.id).join('');
    return {
      reply: this.#digest(`${client}\n${said}`),
      context: [this.#digest(asked.slice(-TEXT_COMPARED).trim()), ids && this.#digest(ids), messageCount].join('.'),
    };
  }

  #markOfId(client: string, id: string): ReplyMark {
    return { reply: this.#digest(`${client}\nid\n${id}`), context: '..0' };
  }

  #add(mark: ReplyMark, session: string): void {
    const messageCount = Number(mark.context.split('.')[2]);
    const candidate: Candidate = { session, messageCount, continued: false };
    for (const key of keysOf(mark)) {
      const known = this.#candidates.get(key) ?? [];
      if (known.some((other) => other.session === session && other.messageCount === messageCount)) continue;
      this.#candidates.set(key, [...known.slice(1 - CANDIDATES_KEPT), candidate]);
    }
  }
}

/** From the closest match to the loosest: with the same call ids, after the same prompt, and the reply alone. */
function keysOf({ reply, context }: ReplyMark): string[] {
  const [prompt, ids] = context.split('.');
  return ids ? [reply + prompt + ids, reply + prompt, reply] : [reply + prompt, reply];
}

/** Where several sessions had this reply, the one whose conversation was this long and has not gone on yet. */
function soleCandidate(candidates: readonly Candidate[], messageCount: number): Candidate | undefined {
  const shorter = candidates.filter((candidate) => candidate.messageCount < messageCount);
  const longest = Math.max(...shorter.map((candidate) => candidate.messageCount));
  const fitting = shorter.length > 0 ? shorter.filter((candidate) => candidate.messageCount === longest) : candidates;
  const waiting = fitting.filter((candidate) => !candidate.continued);
  const likeliest = waiting.length > 0 ? waiting : fitting;
  return likeliest.every((candidate) => candidate.session === likeliest[0]?.session) ? likeliest[0] : undefined;
}

/** Clients trim and re-wrap a reply, and drop its reasoning or fold it away, before they send it back. */
function comparable(text: string): string {
  const reasoning = /^\s*<(think|details)\b/.exec(text)?.[1];
  const closing = reasoning ? text.indexOf(`</${reasoning}>`) : -1;
  const start = reasoning && closing >= 0 ? closing + `</${reasoning}>`.length : 0;
  return text
    .slice(start, start + 2 * TEXT_COMPARED)
    .replace(/\s+/g, '')
    .slice(0, TEXT_COMPARED / 2);
}
