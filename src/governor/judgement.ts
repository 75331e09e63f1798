import { within } from '../base/deadline.ts';
import { pacer } from '../base/pace.ts';
import type { Refusal } from '../policy/decision.ts';
import type { ReplyFacts, Sighting, ToolCall } from '../policy/facts.ts';
import { isSameModel } from '../policy/models.ts';
import { hasRules, phasesInOrder } from '../policy/rules/index.ts';
import type { JudgementFacts } from '../policy/rules/rule.ts';
import type { CallJudge, CallsToJudge } from './calls/call-judge.ts';
import type { Decider } from './decider.ts';
import type { PhaseRunner } from './phases.ts';
import type { SessionContext } from './sessions/context.ts';
import type { Surroundings } from './surroundings.ts';

/** The parts of a reply to judge. Leave out what was already given to `judgeSoFar`. */
export interface ReplyToJudge extends Sighting, CallsToJudge, Partial<Pick<ReplyFacts, 'usage' | 'bill'>> {
  /** Completes "the reply …", if part of it could not be read. */
  readonly unreadable?: string | undefined;
}

/** A call that a host is about to run, some time after the reply that made it. */
export interface CallAboutToRun extends ReplyToJudge {
  readonly tool: string;
  /** The refusal of the call's request or reply. A host can withhold neither, so its calls are refused instead. */
  readonly refused: Refusal | undefined;
  /** When the host stops waiting. */
  readonly deadline: number;
}

/** The phases of judging a reply, in the order of the rules. A host's call is also checked for stops and by UNITARES's gate. */
export function judgementPhases(
  around: Surroundings,
  decider: Decider,
  callJudge: CallJudge,
): { reply: PhaseRunner<ReplyToJudge>[]; hostCall: PhaseRunner<CallAboutToRun>[] } {
  const phases: Record<keyof JudgementFacts, PhaseRunner<ReplyToJudge>> = {
    served: (context, { servedModel }) => judgeSighting(context, { servedModel }, decider),

    repetition: (context, { repetition }) => judgeSighting(context, { repetition }, decider),

    reply(context, { unreadable, calls }) {
      if (!hasRules(context.client.policy)) return undefined;
      const apply = (): Refusal | undefined =>
        decider.apply(context, 'reply', { unreadable, actions: context.actionsIn(calls) });
      return calls.length > 0 ? unfold(context, calls).then(apply) : apply();
    },

    call(context, reply) {
      if (reply.calls.length > 0 && hasRules(context.client.policy)) return callJudge.judge(context, reply);
      callJudge.noteAnswer(context, reply.holder);
      return undefined;
    },
  };

  async function askGate(context: SessionContext, { tool, deadline }: CallAboutToRun): Promise<Refusal | undefined> {
    const { unitares, settings } = around;
    if (!unitares || !settings.hermes.gate) return undefined;
    const answer = await within(deadline - Date.now(), unitares.adapter.gate(context.session.id, tool));
    const block = unitares.standingBlock(context.subject);
    if (answer === null && !block) return undefined;
    // The operator has switched the gate on, so like a kill it acts in both modes.
    context.enforcing = true;
    if (block) return decider.apply(context, 'unitares', { block });
    return decider.unchecked(context, 'UNITARES gave no verdict on this tool call in time', settings.unitares?.onError);
  }

  const reply = phasesInOrder(phases).map((name) => phases[name]);
  return {
    reply,
    hostCall: [
      (context, { refused }) => decider.standingStop(context) ?? decider.halted(context) ?? refused,
      ...reply,
      askGate,
    ],
  };
}

/** Parses the calls into the context's cache, pausing for other traffic. A reply can hold thousands, and each may be a script. */
async function unfold(context: SessionContext, calls: readonly ToolCall[]): Promise<void> {
  const pace = pacer();
  for (const call of calls) {
    await pace();
    context.parse(call);
  }
  await pace();
}

export function judgeSighting(
  context: SessionContext,
  { servedModel, repetition }: Sighting,
  decider: Decider,
): Refusal | undefined {
  const mismatch = servedModel ? attest(context, servedModel, decider) : undefined;
  if (mismatch || !repetition) return mismatch;
  context.repetition = repetition;
  return decider.apply(context, 'repetition', { characters: repetition });
}

function attest(context: SessionContext, served: string, decider: Decider): Refusal | undefined {
  const { model: asked = '', servedModel: before = '', client } = context;
  // Keep the first wrong name for the ledger, so that replay finds the same mismatch.
  if (isSameModel(client.policy.models, asked, before)) context.servedModel = served;
  return decider.apply(context, 'served', { asked, served });
}
