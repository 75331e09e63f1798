import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { within } from '../../base/deadline.ts';
import type { Answer } from '../../policy/notes.ts';
import type { Ledger } from '../../store/ledger.ts';
import { QUESTION_LEASE_MS, questionsById } from '../../store/sql/questions.ts';
import type { Store } from '../../store/store.ts';
import type { Question } from '../../store/types.ts';

const MOST = { open: 100, inSession: 10 };
const POLL_MS = 200;
const STORE_MS = 2000;

/** Callbacks from the code that holds the reply while a question is open. */
interface Asker {
  /** Called once a person can see the question. If its promise resolves, the wait ends with that answer. */
  onAsked(id: string): Promise<Answer>;
  /** Called after an approval. It returns `approved`, or the reason why the reply may not go out after all. */
  checkApproval(): Promise<Answer>;
}

interface Open {
  readonly question: Question;
  hear(answer: Answer): void;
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

  async ask(terms: Omit<Question, 'id'>, asker: Asker): Promise<Answer> {
    if (this.#isClosed) return 'shutdown';
    if (!this.#hasRoomIn(terms.session)) return 'unasked';
    const question = { id: `q${randomBytes(5).toString('hex')}`, ...terms };
    const open: Open = { question, hear: () => {} };
    this.#open.set(question.id, open);
    try {
      if (await this.#use((store) => store.ask(question).then(() => true))) return await this.#waitOut(open, asker);
      await this.#use((store) => store.endQuestion(question.id, 'unasked'));
      return 'unasked';
    } finally {
      this.#open.delete(question.id);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const { hear } of this.#open.values()) hear('shutdown');
  }

  /** Waits for the answer. An approval counts only once the ledger has stored it as the outcome, which the approver is shown. */
  async #waitOut(open: Open, asker: Asker): Promise<Answer> {
    const { id, expiresAt } = open.question;
    const interrupted = asker.onAsked(id);
    void this.#poll();
    for (;;) {
      const heard = new Promise<Answer>((resolve) => {
        open.hear = resolve;
        if (this.#isClosed) resolve('shutdown');
      });
      const answer = (await within(expiresAt - Date.now(), Promise.race([interrupted, heard]))) ?? 'timeout';
      const outcome = answer === 'approved' ? await asker.checkApproval() : answer;
      const isStored = await this.#use((store) => store.endQuestion(id, outcome));
      if (isStored || outcome !== 'approved') return outcome;
    }
  }

  #hasRoomIn(session: string): boolean {
    const own = [...this.#open.values()].filter(({ question }) => question.session === session);
    return this.#open.size < MOST.open && own.length < MOST.inSession;
  }

  async #poll(): Promise<void> {
    if (this.#isPolling) return;
    this.#isPolling = true;
    for (let renewedAt = Date.now(); this.#open.size > 0; await sleep(POLL_MS)) {
      const ids = [...this.#open.keys()];
      const states = await this.#use((store) => questionsById(store, ids));
      for (const { id, answer } of states ?? []) if (answer) this.#open.get(id)?.hear(answer);
      // A question is pruned if the ledger does not hear from us for a while, so it is asked again.
      for (const id of states ? ids.filter((each) => !states.some((state) => state.id === each)) : []) {
        const lost = this.#open.get(id);
        if (lost) await this.#use((store) => store.ask(lost.question));
      }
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
