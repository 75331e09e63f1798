export interface Verdict {
  readonly action: 'proceed' | 'guide' | 'block';
  /** The server's own words, where it gave any. */
  readonly reason?: string | undefined;
  /** The identity's UUID, which an operator needs to resume it. */
  readonly identity: string;
  /** Set if the block is permanent: no resume lifts it. */
  readonly archived?: true;
}

/** The result when the server gave no verdict. `reason` names the cause and the fix. */
export interface NoVerdict {
  readonly action: 'unavailable';
  readonly reason: string;
}

/** All that UNITARES learns of a request. */
export interface Completion {
  readonly model: string;
  readonly messageCount: number;
}

/** A named session. It has an identity of its own under `unitares.identity: session`, or if a host opened one for it. */
export interface Subject {
  readonly id: string;
  readonly parent: string | null;
  /** The ids of all the session's ancestors, nearest first. A block on any of them also blocks this session. */
  readonly ancestors?: readonly string[];
}

/** A block that is in force, as shown to an operator. */
export interface Block {
  readonly identity: string;
  /** Null for the process's identity. */
  readonly session: string | null;
  readonly reason: string;
  /** How to lift it, as a sentence. */
  readonly lift: string;
}

/** A stop or a flagged call, in names and numbers only. */
export interface Incident {
  readonly session: string;
  /** A refusal's code, or the id of the question that was asked about the call. */
  readonly topic: string;
  /** Such as `was stopped: loop`. */
  readonly what: string;
  readonly code: string;
  readonly isStop: boolean;
  readonly facts: Readonly<Record<string, string | number>>;
  readonly at: number;
}

export interface GovernanceHealth {
  readonly state: 'connecting' | 'ok' | 'blocked' | 'unavailable';
  /** The process's identity, once it has one. */
  readonly identity: string | null;
  readonly verdict: Verdict['action'] | null;
  readonly detail: string | null;
  /** Completions waiting to be reported. */
  readonly pending: number;
  /** The first fifty blocks. It is set only while an identity is blocked. */
  readonly blocks?: readonly Block[];
}

export type GovernanceEvent =
  | { readonly type: 'checkin'; readonly outcome: Verdict['action'] | 'error' }
  /** Emitted once per change, not once per request. */
  | { readonly type: 'blocked' | 'lifted'; readonly identity: string; readonly reason?: string | undefined }
  /** UNITARES has stored these incidents as one finding. */
  | { readonly type: 'filed'; readonly finding: string; readonly incidents: readonly Incident[] }
  | { readonly type: 'resolved'; readonly finding: string }
  | { readonly type: 'outage'; readonly reason: string }
  | { readonly type: 'recovered' };
