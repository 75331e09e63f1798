// A user's compiler reads this file and all that it imports, so it imports no library's types.
import type { NoVerdict, Verdict } from '../types.ts';

export type ToolStatus = 'ok' | 'error' | 'blocked' | 'cancelled';

/** A session's predecessor: another session or, if that is unknown, an identity from an earlier process. */
export interface Parent {
  readonly reason: 'subagent' | 'compaction' | 'explicit';
  readonly session?: string | undefined;
  /** A UUID that `startSession` returned. */
  readonly identity?: string | undefined;
}

export interface SessionOptions {
  /** Overrides the adapter's name for this session. */
  readonly name?: string | undefined;
  readonly parent?: Parent | undefined;
  /** The model that the session uses, and where its host runs, such as `hermes:cli`. */
  readonly model?: string | undefined;
  readonly platform?: string | undefined;
}

export interface Measures {
  /** From 0 to 1. The default is 0.2. */
  readonly complexity?: number | undefined;
  /** From 0 to 1. */
  readonly confidence?: number | undefined;
  /** The model, if it differs from the one that the session started with. */
  readonly model?: string | undefined;
  /** Up to 16 named counters. They are added up when several reports are merged into one check-in. */
  readonly afferents?: Readonly<Record<string, number>> | undefined;
}

/**
 * UNITARES for an agent host. Each method takes the host's own id for the session, which is never sent. None rejects.
 * Servers after 3.5 store the first 500 characters of each summary, so keep secrets out of it.
 */
export interface Adapter {
  /** Gives the session an identity and returns its UUID, or null if there is none yet. Safe to repeat. */
  startSession(session: string, options?: SessionOptions): Promise<string | null>;
  /** Sends the session's remaining reports, then releases its presence. A block on the identity stays in force. */
  endSession(session: string): Promise<void>;
  /** Explicit: sends the agent's own account of its work, and returns the verdict. */
  checkin(session: string, summary: string, measures?: Measures): Promise<Verdict | NoVerdict>;
  /** Ambient: returns the tool's result, after a line of guidance or warning if there is one. */
  annotate(session: string, tool: string, result: string): Promise<string>;
  /** Gated: returns the refusal for a tool that must not run, or null. */
  gate(session: string, tool: string): Promise<{ action: 'block'; message: string } | null>;
  /** Sends what the host observed, such as the end of a turn, in the background. */
  report(session: string, summary: string, measures?: Measures): void;
  /** Sends how a tool call ended, in the background. */
  outcome(session: string, tool: string, status: ToolStatus): void;
  /** Ends every session and sends what is pending, for at most the time given. */
  close(deadlineMs?: number): Promise<void>;
}
