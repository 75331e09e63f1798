import { sentence } from '../base/text.ts';
import type { Effect } from './decision.ts';
import type { Objection } from './objection.ts';

// The wording of receipts for flagged calls, and of the notes that replace those calls. None of it quotes the model.

/** Why a question ended without an approval. */
export const NO_APPROVAL = {
  denied: 'An operator denied it.',
  timeout: 'No operator approved it in time.',
  stopped: 'The session was stopped while it waited for approval.',
  shutdown: 'The proxy shut down while it waited for approval.',
  left: 'The client left while it waited for approval.',
  changed: 'A script that it runs was rewritten while it waited for approval.',
  unasked: 'No operator could be asked about it.',
} as const;

export type Answer = 'approved' | keyof typeof NO_APPROVAL;

const WHAT_WAS_DONE = {
  refused: 'withheld a tool call',
  replaced: 'replaced a tool call with a note',
  asked: 'is holding a tool call for approval',
  approved: 'flagged a tool call, which an operator approved',
  warned: 'flagged a tool call, which was delivered under a grant',
  would_refuse: 'flagged a tool call, which was delivered',
} as const satisfies Partial<Record<Effect, string>>;

export type CallEffect = keyof typeof WHAT_WAS_DONE;

/** Adds to the guard's objection what was done with the call. */
export function withOutcome(objection: Objection, effect: CallEffect, answer?: Answer): Objection {
  const { reason, evidence } = objection;
  return {
    ...objection,
    reason: `the ${evidence.guard} guard ${WHAT_WAS_DONE[effect]}. ${reason}${whyNotApproved(answer)}`,
    evidence: answer ? { ...evidence, answer } : evidence,
  };
}

export function noteOnCall({ reason, evidence }: Objection, answer?: Answer): string {
  return note(
    `the ${evidence.guard} guard withheld your tool call, and put this note in its place.`,
    reason + whyNotApproved(answer),
    sentence(String(evidence.saferWay)),
    'No call of that reply was run. Go on with the task, and do not try to get the same effect another way.',
  );
}

export function noteOnLoop({ reason, evidence }: Objection): string {
  return note(
    `your next step, because you are in a loop: ${reason}.`,
    evidence.kind === 'polling'
      ? 'Wait before each check, for example with sleep 30.'
      : 'Try something else, or stop and say what is in the way.',
    'If the loop goes on, the session is stopped.',
  );
}

/** Whether a call prints the note about a loop, or a model's copy of that note. */
export function isNoteOnLoop(call: string): boolean {
  return /not run: your next step|because you are in a loop/i.test(call.slice(0, 400));
}

function whyNotApproved(answer: Answer | undefined): string {
  return answer && answer !== 'approved' ? ` ${NO_APPROVAL[answer]}` : '';
}

/** Joins the sentences, keeping only characters that are safe inside quotes in any shell, JSON, XML, Python or JavaScript. */
function note(...sentences: string[]): string {
  return `[uhaa] Not run: ${sentences.join(' ').replace(/[^\w .,:-]/g, '')}`;
}
