import fc from 'fast-check';
import { dialectFor } from '../../src/dialects/index.ts';
import { DialectRequest } from '../../src/dialects/request/request.ts';
import type { ClientHints } from '../../src/dialects/text/conversation.ts';
import type { DialectName } from '../../src/dialects/types.ts';
import type { Refusal } from '../../src/policy/decision.ts';
import type { ToolCall, Turn } from '../../src/policy/facts.ts';
import { Hold, type HoldOptions } from '../../src/proxy/reply/hold.ts';
import { pathOf, requestBody } from '../support/wire.ts';

export const HELLO: Turn[] = [{ role: 'person', text: 'hello' }];
export const CALL: ToolCall = { id: 'call_1', name: 'bash', arguments: '{"command":"echo 好"}' };
export const REFUSAL: Refusal = { code: 'guard_block', text: '[uhaa] Stopped: "why"\nand how to go on.' };
export const HOLD = { hold: true };
export const QWEN: ClientHints = { textCalls: 'auto', agent: 'QwenCode' };
export const SEEDED = { seed: 1, numRuns: 100 };

export function readRequest(name: DialectName, body: unknown, hints?: ClientHints, url = pathOf(name, { model: 'm' })) {
  const { pathname: path, search: query } = new URL(url, 'http://localhost');
  const dialect = dialectFor(path.toLowerCase());
  if (dialect?.name !== name) throw new Error(`no route for ${name}`);
  const bytes = Buffer.isBuffer(body) ? body : Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  return new DialectRequest(dialect, { path, query }, bytes, hints);
}

export interface Reading extends Partial<Pick<HoldOptions, 'admits'>> {
  hints?: ClientHints;
  hold?: boolean;
  stripUsage?: boolean;
  stream?: boolean;
  extra?: Record<string, unknown>;
  url?: string;
}

/** A hold that has been given the chunks, and what it let through. The reply has not ended. */
export function feed(name: DialectName, chunks: readonly (string | Buffer)[], reading: Reading = {}) {
  const {
    stream = true,
    extra,
    hints,
    url,
    hold: holdsCalls = false,
    stripUsage: stripsUsage = false,
    ...options
  } = reading;
  const script = { model: 'm', stream, turns: HELLO, extra };
  const request = readRequest(name, requestBody(name, script), hints, url ?? pathOf(name, script));
  const state = holdsCalls || stripsUsage ? 'filtering' : 'tee';
  const hold = new Hold(request, {
    state,
    holdsCalls,
    stripsUsage,
    admits: () => true,
    ...options,
  });
  const push = (chunk: Buffer) => {
    const asItCame = hold.received(chunk);
    return hold.read(chunk) ?? asItCame;
  };
  const passed = Buffer.concat(chunks.flatMap((chunk) => push(Buffer.from(chunk)) ?? [])).toString();
  return { request, hold, reader: hold.reader, push, passed };
}

/** All that comes of a whole reply. */
export function readWhole(name: DialectName, chunks: readonly (string | Buffer)[], reading: Reading = {}) {
  const { hold, reader, passed } = feed(name, chunks, reading);
  hold.end();
  return { passed, held: hold.release().toString(), unreadable: reader.unreadable, ...reader.facts() };
}

/** Ways to cut a text's bytes into chunks, also inside a character. */
export function cuts(text: string) {
  const bytes = Buffer.from(text);
  const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 400 })), { minLength: 1 });
  return sizes.map((pattern) => {
    const chunks: Buffer[] = [];
    for (let at = 0; at < bytes.length; at += chunks.at(-1)?.length ?? 0) {
      chunks.push(bytes.subarray(at, at + (pattern[chunks.length % pattern.length] ?? 1)));
    }
    return chunks;
  });
}

export const data = (event: unknown) => `data: ${JSON.stringify(event)}\n\n`;
export const delta = (said: unknown, index = 0) => data({ choices: [{ index, delta: said }] });
export const fragment = (piece: unknown) => delta({ tool_calls: [piece] });
