import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { type Examination, examineWithin, lengthOf } from '../../guard/index.ts';
import { WorkMeter } from '../../guard/meter.ts';
import { sizeOf } from '../../guard/written.ts';
import type { Job } from '../guard-worker.ts';

/** A longer call is not tried on the event loop first. */
const INLINE_CHARACTERS = 64 * 1024;
const LIMITS = { calls: 64, characters: 64 * 1024 * 1024, ms: 30_000 };

function startWorker(): Worker {
  return new Worker(createRequire(import.meta.url).resolve('#guard-worker'), {
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: 512, codeRangeSizeMb: 32 },
  });
}

/** Judges calls without stalling other streams: a costly one goes to a thread, which starts when first needed. */
export class GuardThread {
  readonly #start: () => Worker;
  readonly #limits: typeof LIMITS;
  readonly #waiting = { calls: 0, characters: 0 };
  #worker: Worker | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(start = startWorker, limits = LIMITS) {
    this.#start = start;
    this.#limits = limits;
  }

  /** Runs `examine`. If the thread's queue is full or the thread fails, judges only as much as the event loop has time for. */
  async judge(...[action, { guards }, place, earlier]: Job): Promise<Examination> {
    const job: Job = [action, { guards }, place, earlier];
    const length = lengthOf(action);
    const meter = new WorkMeter();
    const inline = length <= INLINE_CHARACTERS ? examineWithin(meter, ...job) : undefined;
    // Even a block is not final while part of the call is unread, since that part may trip a guard that no grant lifts.
    if (inline && !meter.shortfall) return inline;
    return (await this.#enqueue(job, length + sizeOf(earlier ?? []))) ?? inline ?? examineWithin(meter, ...job);
  }

  async #enqueue(job: Job, length: number): Promise<Examination | undefined> {
    const waiting = this.#waiting;
    if (waiting.calls >= this.#limits.calls || waiting.characters + length > this.#limits.characters) return undefined;
    waiting.calls++;
    waiting.characters += length;
    const turn = this.#last.then(() => this.#ask(job));
    this.#last = turn;
    const verdict = await turn;
    waiting.calls--;
    waiting.characters -= length;
    return verdict;
  }

  async #ask(job: Job): Promise<Examination | undefined> {
    try {
      // A failure rejects `once` below. This listener handles a failure that comes after that wait has ended.
      this.#worker ??= this.#start().on('error', () => {});
      this.#worker.ref();
      this.#worker.postMessage(job);
      const [verdict] = await once(this.#worker, 'message', { signal: AbortSignal.timeout(this.#limits.ms) });
      this.#worker.unref();
      return verdict;
    } catch {
      void this.#worker?.terminate();
      this.#worker = undefined;
      return undefined;
    }
  }
}

/** The whole process shares one thread, since it keeps no state between calls. */
export const guardThread = new GuardThread();
