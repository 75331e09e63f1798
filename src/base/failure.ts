import type { OutgoingHttpHeaders } from 'node:http';
import type { Logger } from 'pino';
import { describeError } from './errors.ts';
import { formatBytes } from './units.ts';

/** A request that cannot be served. The message names the cause and the setting, and goes to the client. */
export class Failure extends Error {
  override readonly name = 'Failure';
  readonly status: number;
  readonly code: string;
  /** The message without its prefix. */
  readonly reason: string;
  readonly headers: OutgoingHttpHeaders;

  constructor(status: number, code: string, message: string, headers: OutgoingHttpHeaders = {}) {
    super(`[uhaa] ${message}`);
    this.status = status;
    this.code = code;
    this.reason = message;
    this.headers = headers;
  }
}

export function tooLarge(limit: number): Failure {
  const message = `The request is larger than ${formatBytes(limit)}. Send less, or raise limits.body.`;
  return new Failure(413, 'request_too_large', message);
}

/** A refusal sent as an HTTP error, for routes whose replies cannot hold an assistant message. */
export function refused(code: string, message: string, status = 400): Failure {
  return new Failure(status, code, message, { 'x-uhaa-refusal': code, 'x-should-retry': 'false' });
}

/** Turns any thrown value into a `Failure`. An unexpected error is logged, and the client is pointed to the log. */
export function asFailure(error: unknown, log: Logger): Failure {
  if (error instanceof Failure) return error;
  log.error({ stack: error instanceof Error ? error.stack : undefined }, `a request failed: ${describeError(error)}`);
  return new Failure(500, 'internal_error', "The proxy failed on this request. See the proxy's log for the cause.");
}
