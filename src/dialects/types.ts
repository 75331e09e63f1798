import type { Json } from '../base/json.ts';
import type { Refusal, StandIn } from '../policy/decision.ts';
import type { ToolCall, Usage } from '../policy/facts.ts';
import type { Tally } from './reply/tally.ts';
import type { Body, List } from './request/body.ts';
import type { History } from './request/history.ts';

export type DialectName =
  'chat' | 'completions' | 'responses' | 'messages' | 'ollama-chat' | 'ollama-generate' | 'llamacpp' | 'gemini';

/** How a stream is cut into events. `array`: it is one JSON array of them. */
export type Framing = 'sse' | 'ndjson' | 'array';

/** What is particular to one API. Scanning, framing and estimating are shared. */
export interface Dialect {
  readonly name: DialectName;
  /** Tested against the canonical path. */
  readonly route: RegExp;
  /** Ollama's NDJSON routes are also the ones that stream unless told not to. */
  readonly framing: Framing;
  readRequest(body: Body, url: RequestUrl): OwnFacts;
  decoder(tally: Tally): Decoder;
  writer(asked: Asked): Writer;
  /** An error in the shape that this dialect's clients show. */
  error(status: number, code: string, message: string): LocalReply;
}

export interface RequestUrl {
  /** As it is forwarded. */
  readonly path: string;
  /** With its `?`, or empty. */
  readonly query: string;
}

/** A whole reply that the proxy writes itself. */
export interface LocalReply {
  readonly status: number;
  readonly contentType: string;
  readonly body: string;
}

export interface OwnFacts {
  readonly history: History;
  /** Entries that offer tools from outside the request's own list of them. */
  readonly addedTools?: () => readonly Json[];
  /** The value of each key that can limit the output. */
  readonly outputLimits: readonly unknown[];
  /** The value of each key that can ask for several replies. */
  readonly choices?: readonly unknown[];
  readonly previousReplyId?: string | undefined;
  readonly conversationId?: string | undefined;
  /** Whether the server stores the reply, so that a later request can refer to it or its items by id. */
  readonly isStored?: boolean;
  /** Whether the reply will replace the client's history, as a summary does, in cases that the turns do not show. */
  readonly keepsReplyAsHistory?: () => boolean;
  /** False where a streamed reply carries usage only on request, and this one did not ask. */
  readonly streamsUsage?: boolean;
  readonly onlyLoads?: boolean;
  /** Set only if they differ from the body's `stream` and `tools`, and from the dialect's usual framing. */
  readonly stream?: boolean;
  readonly tools?: List;
  readonly framing?: Framing;
  /** The inner request, if it came inside an envelope. The reply is then wrapped in one too. */
  readonly enveloped?: Body | undefined;
}

/** All that a reply's reader and writer know of the request. */
export interface Asked {
  readonly model: string;
  readonly stream: boolean;
  readonly framing: Framing;
  readonly isEnveloped: boolean;
  readonly streamsUsage: boolean;
  readonly inputEstimate: number;
  readonly isStored: boolean;
  /** The body's `messages`, which show what the provider expects of a reply that we write. */
  messages(): List;
}

/** Reads what the server sent, held or not, into a tally. A whole document is one event. */
export interface Decoder {
  read(event: Json): void;
  calls(): ToolCall[];
  /** The items that answer each of the calls with this text, for a server that keeps the conversation. */
  resultsSaying?(text: string): Json[];
}

export interface ReplySoFar {
  readonly id: string | undefined;
  readonly model: string;
  readonly usage: Usage;
  /** The event or document in which the first call began. A stand-in copies from it what the server requires back. */
  readonly firstCall?: Json | undefined;
  /** Where Anthropic runs the model's code, which may be waiting for the result of that call. */
  readonly container?: unknown;
}

export interface Note extends StandIn {
  /** How many calls it takes the place of. */
  readonly replaces: number;
  /** Whether the request carries earlier calls in full, which shows that the client does not refer to them by id. */
  readonly resendsCalls: boolean;
}

/** Tracks what the client has been sent, so that it can write a valid continuation. */
export interface Writer {
  /** Records an event that was sent. `size` is its size on the wire. */
  sent(event: Json, size: number): void;
  /** Whether the stream's own last event has been sent. */
  readonly ended: boolean;
  keepAlive(reply: ReplySoFar): string;
  /** False if the provider would reject the history that a refusal, or this note, leaves the client with. */
  fits?(reply: ReplySoFar, note?: Note): boolean;
  /** Ends the stream with an error, given as the JSON that `Dialect.error` wrote. */
  failure(error: string, reply: ReplySoFar): string;
  /** The rest of the stream, which is all of it if nothing was sent. */
  ending(refusal: Refusal, reply: ReplySoFar): string;
  document(refusal: Refusal, reply: ReplySoFar): Json;
}
