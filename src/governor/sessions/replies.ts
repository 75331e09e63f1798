import { setTimeout as sleep } from 'node:timers/promises';
import { Lru } from '../../base/lru.ts';
import type { ReplyFacts, RequestFacts } from '../../policy/facts.ts';
import type { Digest } from '../../policy/marks.ts';
import type { Ledger } from '../../store/ledger.ts';
import type { ReplyMark } from '../../store/types.ts';
import { type Carried, carriedBy, keysOf, markOfId, markOfReply, messageCountOf } from './reply-marks.ts';

/** The reply as the client received it. */
export type Reply = Pick<ReplyFacts, 'id' | 'text' | 'calls'>;

interface KnownReply {
  readonly session: string;
  readonly messageCount: number;
  continued: boolean;
}

const KEYS_KEPT = 6000;
const CANDIDATES_KEPT = 8;
/** Another replica begins to write a reply's row just after the reply ends. These pauses give it time to begin. */
export const REPLICA_LAG_MS = [5, 25];

/** Finds the session of a request that names none, by the reply that it carries as its newest assistant turn. */
export class ReplyIndex {
  readonly #ledger: Ledger;
  readonly #digest: Digest;
  readonly #candidates = new Lru<KnownReply[]>(KEYS_KEPT);
  /** Replies that the store does not know either. Few-shot examples would otherwise be looked up with every request. */
  readonly #unknown = new Lru<true>(KEYS_KEPT);

  constructor(ledger: Ledger, digest: Digest) {
    this.#ledger = ledger;
    this.#digest = digest;
  }

  /** Returns the mark for the ledger, which outlives this process. */
  remember(client: string, session: string, request: RequestFacts, reply: Reply): ReplyMark | null {
    const digest = this.#digestFor(client);
    const byText = markOfReply(reply, request, request.turn(0), digest);
    const byId = reply.id === undefined ? null : markOfId(reply.id, digest);
    if (byText) this.#add(byText, session);
    if (byId) this.#add(byId, session);
    return request.previousReplyId === undefined ? byText : byId;
  }

  /** Returns undefined if the request carries no known reply, or if several sessions match. */
  async sessionOf(client: string, request: RequestFacts): Promise<string | undefined> {
    for (const carried of carriedBy(request, this.#digestFor(client))) {
      await this.#catchUp(carried, request.messageCount);
      const { keys } = carried;
      for (const key of keys) {
        const known = this.#candidates.get(key);
        if (known) return continueSole(key === keys[0] ? likeliest(known, request.messageCount) : known);
      }
    }
    return undefined;
  }

  /** The store knows the replies from before a restart, and those of other replicas. */
  async #catchUp({ mark, keys }: Carried, messageCount: number): Promise<void> {
    const [closest] = keys;
    if (!this.#ledger.shared) {
      if (!this.#candidates.get(closest) && !this.#unknown.get(mark.reply)) await this.#fetch(mark.reply);
      return;
    }
    for (const pauseMs of REPLICA_LAG_MS) {
      const isAnswered = await this.#fetch(mark.reply);
      const hasLanded = this.#candidates.get(closest)?.some((candidate) => candidate.messageCount < messageCount);
      if (!isAnswered || hasLanded || this.#unknown.get(closest)) return;
      await sleep(pauseMs);
      await this.#ledger.awaitWrites();
    }
    await this.#fetch(mark.reply);
    this.#unknown.set(closest, true);
  }

  /** False if the store gave no answer. */
  async #fetch(reply: string): Promise<boolean> {
    const rows = await this.#ledger.repliesLike(reply);
    if (rows?.length === 0) this.#unknown.set(reply, true);
    for (const { session, context } of rows?.toReversed() ?? []) this.#add({ reply, context }, session);
    return rows !== undefined;
  }

  #add(mark: ReplyMark, session: string): void {
    const messageCount = messageCountOf(mark);
    const candidate: KnownReply = { session, messageCount, continued: false };
    for (const key of keysOf(mark)) {
      const known = this.#candidates.get(key) ?? [];
      if (known.some((other) => other.session === session && other.messageCount === messageCount)) continue;
      this.#candidates.set(key, [...known.slice(1 - CANDIDATES_KEPT), candidate]);
    }
  }

  #digestFor(client: string): Digest {
    return (text) => this.#digest(`${client}\n${text}`);
  }
}

/** Returns the candidates' session if they all share one, and marks its newest reply as continued. */
function continueSole(candidates: readonly KnownReply[]): string | undefined {
  const chosen = candidates.at(-1);
  if (!chosen || candidates.some(({ session }) => session !== chosen.session)) return undefined;
  chosen.continued = true;
  return chosen.session;
}

/** Among equal replies, prefers those whose conversation was nearest to this length, and then those not yet continued. */
function likeliest(candidates: readonly KnownReply[], messageCount: number): readonly KnownReply[] {
  const shorter = candidates.filter((candidate) => candidate.messageCount < messageCount);
  const longest = Math.max(...shorter.map((candidate) => candidate.messageCount));
  const fitting = shorter.length > 0 ? shorter.filter((candidate) => candidate.messageCount === longest) : candidates;
  const waiting = fitting.filter((candidate) => !candidate.continued);
  return waiting.length > 0 ? waiting : fitting;
}
