import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { type Dispatcher, fetch } from 'undici';
import { within } from '../../base/deadline.ts';
import { errorCode } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import type { OutboundProxy } from '../../config/settings.ts';
import { createDispatcher } from '../../proxy/upstream/dispatcher.ts';

const MAX_LINES = 20;
const MAX_LINE_LENGTH = 800;
/** Discord takes Slack's format, but refuses a longer message. */
const MAX_MESSAGE_LENGTH = 2000;
const TIMEOUT_MS = 5000;
const ATTEMPTS = 3;
const LONGEST_WAIT_MS = 10 * 60_000;
/** Slack takes one message a second. The gap doubles for as long as there is more to say. */
const GAP_MS = { first: 1000, longest: 60_000 };

/** Builds a line's text just before it is sent, so that a dropped line costs nothing. It must not reject. */
export type Line = () => string | Promise<string>;

/** Posts lines in Slack's format. What arrives while one message is under way joins the next. */
export class Webhook {
  readonly #url: string;
  readonly #log: Logger;
  readonly #dispatcher: Dispatcher;
  readonly #closing = new AbortController();
  readonly #closed = new AbortController();
  #lines: Line[] = [];
  #leftOut = 0;
  #sending: Promise<void> | undefined;

  /** The URL is a secret, and is never logged. */
  constructor(url: string, log: Logger, proxy?: OutboundProxy) {
    this.#dispatcher = createDispatcher(TIMEOUT_MS, proxy);
    this.#url = url;
    this.#log = log;
  }

  add(line: Line): void {
    if (this.#lines.length < MAX_LINES) this.#lines.push(line);
    else this.#leftOut++;
    this.#sending ??= this.#sendAll();
  }

  /** Sends what is waiting, for at most the time given. */
  async close(deadlineMs: number): Promise<void> {
    this.#closing.abort();
    await within(deadlineMs, this.#sending);
    this.#closed.abort();
    await this.#dispatcher.destroy();
  }

  async #sendAll(): Promise<void> {
    // Yielding first keeps this work from delaying the request that caused it.
    await sleep(0);
    for (let gapMs = GAP_MS.first; this.#lines.length > 0; gapMs = Math.min(gapMs * 2, GAP_MS.longest)) {
      for (const [index, text] of inMessages(await this.#takeLines()).entries()) {
        if (index > 0) await this.#pause(GAP_MS.first);
        await this.#deliver(text);
      }
      await this.#pause(gapMs);
    }
    this.#sending = undefined;
  }

  async #takeLines(): Promise<string[]> {
    const more = this.#leftOut > 0 ? [`…and ${this.#leftOut} more. See \`uhaa fleet\`.`] : [];
    this.#leftOut = 0;
    const lines = await Promise.all(this.#lines.splice(0).map((line) => line()));
    return [...lines, ...more].map((line) => `[uhaa] ${escapeForSlack(printable(line, MAX_LINE_LENGTH))}`);
  }

  async #deliver(text: string): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const fault = await this.#post(text);
      if (!fault) return;
      if (!fault.mayPass || attempt === ATTEMPTS || this.#closing.signal.aborted) {
        this.#log.warn(`a notice was not delivered (${fault.cause}); check the webhook in \`notify\``);
        return;
      }
      await this.#pause(Math.max(GAP_MS.first * attempt, fault.waitMs ?? 0));
    }
  }

  async #post(
    text: string,
  ): Promise<{ readonly cause: string; readonly mayPass: boolean; readonly waitMs?: number } | undefined> {
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    try {
      const { ok, status, headers, body } = await fetch(this.#url, {
        dispatcher: this.#dispatcher,
        method: 'POST',
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ text, mrkdwn: false, unfurl_links: false, unfurl_media: false }),
        redirect: 'manual',
        signal: AbortSignal.any([timeout, this.#closed.signal]),
      });
      await body?.cancel();
      return ok
        ? undefined
        : {
            cause: `status ${status}`,
            mayPass: status === 429 || status >= 500,
            waitMs: waitAsked(headers.get('retry-after')),
          };
    } catch (error) {
      // Only the error's code is used, because its message may quote the URL. A post that timed out may have arrived,
      // so it is not repeated.
      const code = error instanceof Error ? errorCode(error.cause) : undefined;
      return { cause: code ?? 'no answer', mayPass: !timeout.aborted };
    }
  }

  #pause(ms: number): Promise<void> {
    return sleep(ms, undefined, { signal: this.#closing.signal, ref: false }).catch(() => {});
  }
}

function inMessages(lines: readonly string[]): string[] {
  const messages: string[] = [];
  for (const line of lines) {
    const last = messages.at(-1);
    if (last && `${last}\n${line}`.length <= MAX_MESSAGE_LENGTH) messages[messages.length - 1] = `${last}\n${line}`;
    // Escaping can make even one line too long.
    else messages.push(line.slice(0, MAX_MESSAGE_LENGTH));
  }
  return messages;
}

/** `Retry-After` is in seconds, or a date. */
function waitAsked(header: string | null): number {
  return Math.min(Number(header) * 1000 || Date.parse(header ?? '') - Date.now() || 0, LONGEST_WAIT_MS);
}

/** Angle brackets make Slack's links and mentions. Services that copy its format also act on a bare `@name`. */
function escapeForSlack(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;').replaceAll('@', '@\u200B');
}
