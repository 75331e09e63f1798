// What sets the ports of `uhaa run` apart from a serving proxy's.
import type { IncomingMessage } from 'node:http';
import { keyedDigest } from '../sessions/digest.ts';
import { isLoopback } from './addresses.ts';
import type { Gateway } from './exchange.ts';
import { Failure } from './failure.ts';
import { CREDENTIAL_HEADERS, isSameSecret } from './gate.ts';
import type { Runtime } from './runtime.ts';
import type { Upstream } from './upstream.ts';

/** Tells a serving proxy on the same ledger that a run has governed this request and recorded it. */
export const RECORDED_HEADER = 'x-uhaa-recorded';

/** Any user of this machine can reach a port, so one that lends a key asks for its secret. Returns the URL less that. */
export function takeSecret({ url = '', headers }: IncomingMessage, secret: string): string | undefined {
  const [, first = '', rest = ''] = /^\/([^/?]*)\/?(.*)$/.exec(url) ?? [];
  if (isSameSecret(first, secret)) return `/${rest}`;
  const keys = CREDENTIAL_HEADERS.map((name) => String(headers[name] ?? '').replace(/^bearer\s+/i, ''));
  return keys.some((key) => isSameSecret(key, secret)) ? url : undefined;
}

export function notTheRun(): Failure {
  return new Failure(401, 'invalid_api_key', 'This port belongs to a "uhaa run". Use the whole base URL that it set.');
}

/** Undefined unless this is a run's port and the upstream could be a proxy beside it. */
export function recordedProof({ runtime, sessionName }: Gateway, upstream: Upstream): string | undefined {
  if (sessionName === undefined || !isLoopback(upstream.hostname)) return undefined;
  return [undefined, runtime.settings.unitares?.url].map((url) => proofFor(runtime, upstream.port, url)).join(' ');
}

/** A client key's policy and an outer run's budget apply whoever else has looked, so neither takes the proof. */
export function isRecorded({ runtime, sessionName }: Gateway, { headers, socket }: IncomingMessage): boolean {
  const offered = headers[RECORDED_HEADER];
  const { clients, unitares } = runtime.settings;
  if (typeof offered !== 'string' || sessionName !== undefined || clients.length > 0) return false;
  const expected = proofFor(runtime, socket.localPort, unitares?.url);
  return offered.split(' ', 2).some((proof) => isSameSecret(proof, expected));
}

/** Good at one port, for one ledger, and only if the run reports to whatever UNITARES server that proxy would. */
function proofFor({ ledger, settings }: Runtime, port: number | undefined, unitares: string | undefined): string {
  return keyedDigest(ledger.digestKey, JSON.stringify([RECORDED_HEADER, port, settings.store, unitares]));
}
