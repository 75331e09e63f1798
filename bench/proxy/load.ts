import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type Dispatcher, Pool } from 'undici';
import { describeError } from '../../src/base/errors.ts';
import type { Contender } from './contenders.ts';
import { replyId, replyTo, requestFor, type Script } from './traffic.ts';

export interface Timing {
  readonly firstByteMs: number;
  readonly totalMs: number;
}

/** One connection's place in its conversation. */
interface Caller {
  readonly session: string;
  serial: number;
}

/** Far enough apart that no two callers ever use the same number. */
const SERIALS_PER_CALLER = 10_000_000;

/** The clients of one contender. Each reply is checked, so a refusal or an error cannot pass for speed. */
export class Load {
  sent = 0;
  readonly #contender: Pick<Contender, 'name' | 'rewrites'>;
  readonly #pool: Pool;
  readonly #headers: Record<string, string>;
  readonly #callers: Caller[] = [];

  constructor(contender: Pick<Contender, 'name' | 'rewrites'>, origin: string, headers: Record<string, string> = {}) {
    this.#contender = contender;
    this.#pool = new Pool(origin);
    this.#headers = headers;
  }

  get name(): string {
    return this.#contender.name;
  }

  /** Each connection sends its next request as soon as it has a reply, until the time is up or enough have been sent. */
  async run(script: Script, connections: number, durationMs: number, most = Infinity): Promise<Timing[]> {
    const timings: Timing[] = [];
    const endAt = performance.now() + durationMs;
    const enough = this.sent + most;
    const keepBusy = async (_: unknown, connection: number): Promise<void> => {
      while (performance.now() < endAt && this.sent < enough) timings.push(await this.exchange(script, connection));
    };
    await Promise.all(Array.from({ length: connections }, keepBusy));
    return timings;
  }

  async exchange(script: Script, connection = 0): Promise<Timing> {
    const { serial, options } = this.#next(script, connection);
    const chunks: Buffer[] = [];
    let firstByteAt: number | undefined;
    const sentAt = performance.now();
    const { statusCode, body } = await this.#pool.request(options).catch((error: unknown) => {
      throw this.#failure(`gave no answer: ${describeError(error)}`);
    });
    body.on('data', (chunk: Buffer) => {
      firstByteAt ??= performance.now();
      chunks.push(chunk);
    });
    await once(body, 'end');
    const endedAt = performance.now();

    const text = Buffer.concat(chunks).toString();
    const isRelayed = this.#contender.rewrites
      ? text.includes(replyId(serial))
      : text === [...replyTo(script, serial).pieces].join('');
    if (statusCode !== 200 || !isRelayed) throw this.#failure(`answered ${statusCode} ${text.slice(0, 500)}`);
    return { firstByteMs: (firstByteAt ?? endedAt) - sentAt, totalMs: endedAt - sentAt };
  }

  /** Opens a stream and waits for its first event. The function returned tells whether it is still open. */
  async holdStream(): Promise<() => boolean> {
    const { serial, options } = this.#next('endless', 0);
    const { body } = await this.#pool.request(options);
    const [first] = await once(body, 'data');
    if (!String(first).includes(replyId(serial))) throw this.#failure(`began a stream with ${first}`);
    // Closing the load is what ends it.
    body.on('error', () => {});
    return () => !body.destroyed;
  }

  async assertGuarded(): Promise<void> {
    const { headers, body } = await this.#pool.request(this.#next('destructive', 0).options);
    await body.dump();
    if (headers['x-uhaa-refusal'] !== 'guard_block') throw this.#failure('let a destructive call through');
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  #next(script: Script, connection: number): { serial: number; options: Dispatcher.RequestOptions } {
    this.#callers[connection] ??= { session: randomUUID(), serial: (connection + 1) * SERIALS_PER_CALLER };
    const caller = this.#callers[connection];
    const serial = caller.serial++;
    const { headers, body } = requestFor(script, serial, caller.session);
    this.sent++;
    return {
      serial,
      options: { method: 'POST', path: '/v1/chat/completions', headers: { ...headers, ...this.#headers }, body },
    };
  }

  #failure(what: string): Error {
    return new Error(`${this.name} ${what}`);
  }
}
