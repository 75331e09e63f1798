import type { Refusal } from '../policy/decision.ts';

export type DialectName =
  'chat' | 'completions' | 'responses' | 'messages' | 'ollama-chat' | 'ollama-generate' | 'llamacpp';

export interface ToolCall {
  /** Empty where the wire has none. */
  readonly id: string;
  readonly name: string;
  /** JSON text, perhaps cut off, or a custom tool's free text. An object on the wire is serialised. */
  readonly arguments: string;
}

export interface ToolResult {
  readonly callId: string;
  readonly text: string;
}

/**
 * One party's say in a conversation. Neighbouring assistant items make one turn, as do neighbouring results.
 * System and developer messages are no turn, and a message that carries a tool result is never a person's.
 */
export type Turn =
  | { readonly role: 'person'; readonly text: string }
  | { readonly role: 'assistant'; readonly text: string; readonly calls: readonly ToolCall[] }
  | { readonly role: 'tool'; readonly results: readonly ToolResult[] };

export interface Usage {
  /** All input tokens, cached ones included. */
  readonly input: number;
  readonly cachedInput: number;
  /** Input written to the provider's cache, which some charge more for. Also included in `input`. */
  readonly cacheWrite: number;
  readonly output: number;
  /** True where the server gave no figure for one side or both. */
  readonly estimated: boolean;
}

/** The same facts from every dialect. A body that cannot be read yields empty ones, and says why in `flaw`. */
export interface RequestFacts {
  /** `reason` is fixed wording that quotes nothing of the body but a protocol key. */
  readonly flaw: { readonly kind: 'malformed' | 'ambiguous'; readonly reason: string } | undefined;
  /** Empty if the request names none. */
  readonly model: string;
  readonly messageCount: number;
  readonly stream: boolean;
  /** False for a request that only loads or unloads a model. */
  readonly generates: boolean;
  readonly inputEstimate: number;
  readonly outputLimit: number | undefined;
  readonly offersTools: boolean;
  /** A session id in the body: Codex's `client_metadata`, Claude Code's `metadata.user_id`. */
  readonly sessionHint: string | undefined;
  /** The reply that this request follows, when the server keeps the history (`previous_response_id`). */
  readonly previousReplyId: string | undefined;
  /** The conversation from its end: 0 is the newest turn. Parsed on demand and kept. */
  turn(age: number): Turn | undefined;
  /** The first thing that a person said, or nothing if that is not near the start. */
  opening(): string;
  toolNames(): readonly string[];
}

export interface ReplyFacts {
  /** Only where a later request can name it as `previousReplyId`. */
  readonly id: string | undefined;
  readonly servedModel: string | undefined;
  /** The first choice's visible text, up to `REPLY_TEXT_KEPT` characters. */
  readonly text: string;
  /** The calls of every choice. */
  readonly calls: readonly ToolCall[];
  readonly usage: Usage;
  /** `finished`: the dialect's own end was seen. `failed`: the stream carried an error. */
  readonly state: 'open' | 'finished' | 'failed';
}

/** A whole reply that the proxy writes itself. */
export interface LocalReply {
  readonly status: number;
  readonly contentType: string;
  readonly body: string;
}

export interface ReadOptions {
  /** Forward whole events only, and keep back everything from the first tool call on. */
  readonly hold: boolean;
  /** Drop the usage chunk that the proxy asked for and the client did not. */
  readonly stripUsage: boolean;
  /** Count `<invoke>` markup in text as a call, as Qwen Code does. */
  readonly markup: boolean;
  /** With `hold`, an event that names a model which this rejects is held like a call, with everything after it. */
  readonly admitsModel?: ((served: string) => boolean) | undefined;
}

/** Reads one reply from its decoded bytes, however they are cut. It never throws on what a server sends. */
export interface ReplyReader {
  /** Returns the bytes that may go to the client now. With no option set, that is the chunk itself. */
  push(chunk: Buffer): Buffer | undefined;
  /** The reply ended cleanly: reads whatever is left. Held bytes stay held. */
  end(): void;
  readonly servedModel: string | undefined;
  /** Bytes kept back: a partial event, a whole-document reply, or everything since the first call. */
  readonly heldBytes: number;
  /** True if something that may be a call could not be read, or was too large to. */
  readonly unreadable: boolean;
  /** Part of the reply was too large to read, and its end may have been in that part. */
  readonly skipped: boolean;
  /** True when no ending can be appended to the bytes already passed: they stop inside an event, or include a call. */
  readonly midEvent: boolean;
  /** After `end`: the last bytes were only the start of an event. */
  readonly endsInsideEvent: boolean;
  facts(): ReplyFacts;
  /** The held bytes, as they came. Nothing is held after this. */
  release(): Buffer;
  /**
   * Drops the held bytes and ends the stream that the client has seen so far, normally, with the refusal as text.
   * Empty once the stream's own end has gone to the client.
   */
  refuse(refusal: Refusal): string;
  /** An event that only keeps the client waiting, or undefined where the reply has no place for one. */
  keepAlive(): string | undefined;
}

/** A request as its dialect read it, and all that can be written in answer to it. */
export interface DialectRequest extends RequestFacts {
  /** The refusal as an assistant message, streamed if and only if the request was. */
  refusal(refusal: Refusal): LocalReply;
  readReply(options: ReadOptions): ReplyReader;
  /** The decoded body with usage asked for, or undefined where the reply will carry it anyway. */
  askingForUsage(): Buffer | undefined;
  /** The decoded body with only the model's name changed. */
  withModel(model: string): Buffer;
}

export interface Dialect {
  readonly name: DialectName;
  /** Never throws. */
  readRequest(body: Buffer): DialectRequest;
  /** An error in the shape that this dialect's clients show. */
  error(status: number, code: string, message: string): LocalReply;
}
