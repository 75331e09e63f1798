import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../base/deadline.ts';
import type { Answer } from '../../policy/notes.ts';
import type { Ledger } from '../../store/ledger.ts';
import { QUESTION_LEASE_MS, questionsById } from '../../store/sql/questions.ts';
import type { Store } from '../../store/store.ts';
import type { Question } from '../../store/types.ts';

const MOST = { open: 100, inSession: 10, characters: 128 * 1024 };
const POLL_MS = 200;
const STORE_MS = 2000;

interface Open {
  readonly session: string;
  end(answer: Answer): void;
}

/** The replies that this process holds for a person. Answers come through the ledger, and so from any process. */
export class Questions {
  readonly #ledger: Ledger;
  readonly #open = new Map<string, Open>();
  #isPolling = false;
  #isClosed = false;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /** `onAsked` is called once a person can see the question. What it returns may end the wait. */
  async ask(terms: Omit<Question, 'id'>, onAsked: (id: string) => Promise<Answer>): Promise<Answer> {
    if (this.#isClosed) return 'shutdown';
    if (!this.#hasRoomFor(terms)) return 'unasked';
    const id = `q${randomBytes(5).toString('hex')}`;
    const ended = new Promise<Answer>((end) => this.#open.set(id, { session: terms.session, end }));
    let answer: Answer = 'unasked';
    if (await this.#use((store) => store.ask({ id, ...terms }).then(() => true))) {
      void this.#poll();
      answer = (await within(terms.expiresAt - Date.now(), Promise.race([ended, onAsked(id)]))) ?? 'timeout';
    }
    this.#open.delete(id);
    const stored = await this.#use(async (store) => {
      await store.answer(id, answer);
      return (await questionsById(store, [id]))[0]?.answer;
    });
    // A person who answered in the last moment was told that it counted.
    return answer === 'timeout' ? (stored ?? answer) : answer;
  }

  close(): void {
    this.#isClosed = true;
    for (const { end } of this.#open.values()) end('shutdown');
  }

  #hasRoomFor({ session, call }: Omit<Question, 'id'>): boolean {
    const own = [...this.#open.values()].filter((open) => open.session === session);
    return this.#open.size < MOST.open && own.length < MOST.inSession && call.length <= MOST.characters;
  }

  async #poll(): Promise<void> {
    if (this.#isPolling) return;
    this.#isPolling = true;
    for (let renewedAt = Date.now(); this.#open.size > 0; await sleep(POLL_MS)) {
      const ids = [...this.#open.keys()];
      const states = await this.#use((store) => questionsById(store, ids));
      for (const { id, answer } of states ?? []) if (answer) this.#open.get(id)?.end(answer);
      if (Date.now() - renewedAt < QUESTION_LEASE_MS / 5) continue;
      renewedAt = Date.now();
      await this.#use((store) => store.holdQuestions(ids));
    }
    this.#isPolling = false;
  }

  /** Undefined if the ledger is down or slow. */
  #use<Result>(work: (store: Store) => Promise<Result>): Promise<Result | undefined> {
    return within(STORE_MS, this.#ledger.query(work)).catch(() => undefined);
  }
}
