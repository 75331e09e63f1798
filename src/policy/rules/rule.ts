import type { Action } from '../../guard/actions/types.ts';
import type { Examination } from '../../guard/index.ts';
import type { GuardVerdict } from '../../guard/types.ts';
import type { Allowance, Spend } from '../budget.ts';
import type { Step } from '../loop.ts';
import type { Objection } from '../objection.ts';
import type { Policy } from '../policy.ts';

/** An emergency stop. It also applies to sessions that have not begun. */
export interface Halt {
  /** Null for everyone. */
  readonly client: string | null;
  readonly reason: string;
  readonly at: number;
  /** The client's key was revoked while this request was in flight. */
  readonly isRevocation?: true;
}

/** What the governor has found out by each phase of admitting a request. */
export interface AdmissionFacts {
  readonly request: { readonly flaw: string | undefined };
  /** `ancestor` is unset where the kill is the session's own. */
  readonly standing: { readonly kill: { readonly ancestor?: string; readonly reason: string } | undefined };
  readonly halt: { readonly halt: Halt | undefined };
  /** This phase also runs at any later point where a check cannot be made. */
  readonly outage: { readonly cause: string; readonly onError: Policy['onError'] };
  readonly session: {
    /** The chains of steps that this request has added to, each oldest first. */
    readonly chains: readonly (readonly Step[])[];
    readonly activeMs: number;
    /** How many ancestors the session has. */
    readonly depth: number;
    /** The session, then its parent, and so on up. */
    readonly lineage: readonly { readonly id: string; readonly spent: Spend; readonly isEstimate?: boolean }[];
  };
  /** This phase runs once for each cap of the client or of the person. */
  readonly client: Allowance & {
    readonly spent: Spend;
    readonly isEstimate: boolean;
    /** The client's key came from `uhaa keys add`, so its caps are not in the configuration file. */
    readonly isIssued: boolean;
  };
  /** `others` are the further models that the request names, such as fallbacks. */
  readonly model: { readonly model: string; others(): readonly string[] };
  readonly reservation: { readonly isReserved: boolean };
  readonly unitares: {
    readonly block:
      | {
          readonly identity: string;
          readonly reason?: string | undefined;
          readonly archived?: true;
          /** The block is from before the proxy restarted. */
          readonly isInherited?: true;
        }
      | undefined;
  };
}

/** What the governor has found out by each phase of judging a reply. */
export interface JudgementFacts {
  readonly served: { readonly asked: string; readonly served: string };
  readonly repetition: { readonly characters: number };
  /** `unreadable` completes "the reply …", as in "holds a tool call that cannot be read". */
  readonly reply: {
    readonly unreadable: string | undefined;
    readonly actions: readonly Pick<Action, 'name' | 'kind'>[];
  };
  /** This phase runs once for each call. */
  readonly call: { readonly tool: string; readonly verdict: GuardVerdict; readonly holdsPlaceholder: boolean } & Pick<
    Examination,
    'offended' | 'doubt'
  >;
}

/** What the governor knows when a note is about to replace a flagged call. The counts include this call. */
interface SteeringFacts {
  readonly steering: { readonly inARow: number; readonly total: number; readonly guards: readonly string[] };
}

export type Facts = AdmissionFacts & JudgementFacts & SteeringFacts;
export type Phase = keyof Facts;

/** What a refusal's advice needs to know about the session. */
export interface RefusedSession {
  readonly id: string;
  readonly loopStops: number;
  readonly isRun?: boolean;
}

export interface RuleIn<Now extends Phase> {
  /** A stable code, by which clients, the ledger and grants identify the rule. Several rules may share one. */
  readonly code: string;
  readonly phase: Now;
  /** Whether the policy turns the rule on. A rule without this is always checked. */
  isOn?(policy: Policy): boolean;
  check(facts: Facts[Now], policy: Policy): Objection | undefined;
  /** A stop ends the session. A refusal is of this request alone. */
  readonly effect: 'stop' | 'refuse';
  /** Under `uhaa run`, this refusal becomes a stop, because nobody is there to try again. */
  readonly endsRun?: true;
  /** An operator's order acts in both modes. */
  readonly decidedBy: 'policy' | 'guard' | 'unitares' | 'operator';
  readonly isGrantable: boolean;
  readonly coversEmbeddings: boolean;
  /**
   * Whether `uhaa replay` can try the rule. `needs-more`: it needs text, or an answer from UNITARES, that the ledger
   * lacks. `never`: no policy setting affects it.
   */
  readonly replay: 'tried' | 'needs-more' | 'never';
  /** A few words for each part of the rule that the policy turns on, for the list at start-up. */
  describe(policy: Policy): readonly (string | false | null)[];
  /** The rule's name in the console. */
  readonly label: string;
  /**
   * The text used when a refusal is sent as an error. Agents retry an error that contains a status-like number, or
   * words such as "timeout" and "token limit". So this text has neither, and includes no variable values.
   */
  readonly fixedWording: string;
  /** How to go on, in whole sentences. */
  wayOut(objection: Objection, session: RefusedSession): string;
}

export type Rule = { [Now in Phase]: RuleIn<Now> }[Phase];

export const RUN_ENDS = 'The run ends here.';

/** A parent's kill or budget also stops its sub-agents. In that case, the parent is the session to resume. */
export function resumeCommand({ evidence }: Objection, session: RefusedSession): string {
  return `\`uhaa resume ${evidence.ancestor ?? session.id}\``;
}

export function untilResumed(objection: Objection, session: RefusedSession): string {
  return session.isRun
    ? RUN_ENDS
    : `The session is stopped until an operator runs ${resumeCommand(objection, session)}.`;
}
