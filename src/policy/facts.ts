// The facts of a request and a reply, in a form that is the same for every dialect.

import type { Json } from '../base/json.ts';
import type { OfferedTool } from '../guard/actions/types.ts';
import type { Phrases } from './phrases.ts';

export interface ToolCall {
  /** Empty if the API gives calls no id. */
  readonly id: string;
  readonly name: string;
  /** JSON text, perhaps cut off, or a custom tool's free text. An object on the wire is serialised. */
  readonly arguments: string;
  /** Set if the call is written in the assistant's text, for a client that runs such text. */
  readonly inText?: true;
}

export interface ToolResult {
  readonly callId: string;
  readonly text: string;
  /** Replaces the text, for a host that does not send it. */
  readonly outcome?: Outcome;
}

/** Digests of a step's calls and results, from exact to loose. A missing digest is the same as the one before it. */
export interface Likeness {
  /** Equal for the same calls with the same results. */
  readonly digest: string;
  /** Equal too where the calls differ in spacing, and the results in clock times and durations. */
  readonly gist?: string | undefined;
  /** Equal for the same calls, whatever came of them. */
  readonly call?: string | undefined;
  /** The gist of the results alone, if they all report a failure. */
  readonly error?: string | undefined;
  readonly waited: boolean;
}

/** A likeness, plus what is needed only while its step is added to a chain. The extra fields are never stored. */
export interface Outcome extends Likeness {
  readonly phrases: Phrases;
  /** The step was a wait if it took longer than this. */
  readonly waitsAfterMs: number;
}

export interface Said {
  readonly text: string;
  readonly calls: readonly ToolCall[];
}

/** Joins consecutive assistant items into one. */
export function joinSaid(items: readonly Said[]): Said {
  return { text: items.map(({ text }) => text).join(''), calls: items.flatMap(({ calls }) => calls) };
}

/**
 * One turn of a conversation. Consecutive tool results make one turn. So do consecutive assistant items, which the turn
 * lists in `items`. System and developer messages are not turns, and a message that carries a tool result is never a
 * person's. `media` has a message's parts that are not text, as JSON.
 */
export type Turn =
  | { readonly role: 'person'; readonly text: string; readonly media?: string | undefined }
  | ({ readonly role: 'assistant'; readonly items?: readonly Said[] } & Said)
  | { readonly role: 'tool'; readonly results: readonly ToolResult[] };

export interface Usage {
  /** All input tokens, cached ones included. */
  readonly input: number;
  readonly cachedInput: number;
  /** Input written to the provider's cache, which some charge more for. Also included in `input`. */
  readonly cacheWrite: number;
  readonly output: number;
  /** True if the server left out the input or output count. In the ledger, also true if the price is a guess. */
  readonly estimated: boolean;
}

/** One invocation of a model that a reply is charged for. */
export interface BilledInference {
  /** Where it is not the reply's own. */
  readonly model?: string | undefined;
  readonly usage: Usage;
  /** The server's own usage object, whose details the price library reads. */
  readonly report?: { readonly api: 'chat' | 'responses' | 'messages' | 'gemini'; readonly fields: Json } | undefined;
}

/** What a reply says about its price. */
export interface Bill {
  /** The reply's own inference, then any that the server added, such as a compaction. */
  readonly inferences: readonly BilledInference[];
  /** The cost that the server states. */
  readonly usd?: number | undefined;
  readonly serviceTier?: string | undefined;
  /** Uses of the server's tools that its usage leaves out, by the price library's names where it has any. */
  readonly tools?: Readonly<Record<string, number>>;
  /** A local server passed the request on to a cloud. */
  readonly isRemote?: boolean | undefined;
}

/** A person behind a client's key. */
export interface User {
  /** Stays the same when the person changes their name. After `identify`, it is a digest of what the client sent. */
  readonly id: string;
  readonly name: string;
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
  /** How many replies it asks for, each up to that limit. */
  readonly choices: number;
  readonly offersTools: boolean;
  /** A session id in the body: Codex's `client_metadata`, Claude Code's `metadata.user_id`, or the conversation's. */
  readonly sessionHint: string | undefined;
  /** The person on whose behalf the request says that it is sent. */
  readonly endUser?: User | undefined;
  /** The reply that this request follows, when the server keeps the history (`previous_response_id`). */
  readonly previousReplyId: string | undefined;
  /** The server keeps the history under this id, and the request follows whatever reply came last in it. */
  readonly conversationId: string | undefined;
  /** The conversation from its end: 0 is the newest turn. Parsed on demand and kept. */
  turn(age: number): Turn | undefined;
  /** The first thing that a person said, or nothing if that is not near the start. */
  opening(): string;
  /** Any other models that the request could use: fallbacks, a tool's own model, or those in a batch. */
  otherModels(): readonly string[];
  toolNames(): readonly string[];
  offeredTool(name: string): OfferedTool | undefined;
}

export interface ReplyFacts {
  /** Set only if a later request can name this reply as `previousReplyId`. */
  readonly id: string | undefined;
  readonly servedModel: string | undefined;
  /** The first choice's visible text, up to `REPLY_TEXT_KEPT` characters. */
  readonly text: string;
  /** The calls of every choice. */
  readonly calls: readonly ToolCall[];
  /** The reply holds an image, audio or other media. */
  readonly hasMedia?: boolean;
  /** The total of everything in the reply's bill. */
  readonly usage: Usage;
  readonly bill?: Bill | undefined;
  /** `finished`: the dialect's own end was seen. `failed`: the stream carried an error. */
  readonly state: 'open' | 'finished' | 'failed';
}

/** Facts that are judged as soon as a streaming reply shows them. */
export interface Sighting {
  readonly servedModel?: string | undefined;
  /** The longest stretch of the reply with nothing new, in characters. Figures count as a tenth. */
  readonly repetition?: number | undefined;
}

export const NO_USAGE: Usage = { input: 0, cachedInput: 0, cacheWrite: 0, output: 0, estimated: false };

/** The facts of a reply that could not be read: it has no calls, and is charged for the request's estimated input. */
export function unreadReply({ inputEstimate: input }: RequestFacts): ReplyFacts {
  const usage = { ...NO_USAGE, input, estimated: true };
  return { id: undefined, servedModel: undefined, text: '', calls: [], usage, state: 'finished' };
}

/** Makes the facts of a request whose body we do not have, as from a host or the ledger. `turns` has the newest first. */
export function bareRequest(model: string, messageCount: number, turns: readonly Turn[] = []): RequestFacts {
  return {
    flaw: undefined,
    model,
    messageCount,
    stream: false,
    generates: true,
    inputEstimate: 0,
    outputLimit: undefined,
    choices: 1,
    offersTools: true,
    sessionHint: undefined,
    previousReplyId: undefined,
    conversationId: undefined,
    turn: (age) => turns[age],
    opening: () => '',
    otherModels: () => [],
    toolNames: () => [],
    offeredTool: () => undefined,
  };
}
