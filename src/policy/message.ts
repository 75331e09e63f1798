// Recognises text that an agent writes in the user's role: appended context, complaints, and summaries.

import { anyOf } from '../base/patterns.ts';

const CONTEXT_END =
  /<\/((?:system|environment|turn|session|runtime|ide|editor)[-_](?:reminder|details|context|info)|info-msg)>$/;
const LONGEST_TAG = 32;

/** Removes the context blocks that an agent appends. Only blocks at the very end are removed. */
export function withoutContext(text: string): string {
  let own = text.trimEnd();
  for (;;) {
    const tag = CONTEXT_END.exec(own.slice(-LONGEST_TAG))?.[1];
    const start = tag === undefined ? -1 : own.lastIndexOf(`<${tag}>`);
    if (start < 0) return own;
    own = own.slice(0, start).trimEnd();
  }
}

const COMPLAINT =
  /^\s*(?:\[SYSTEM\] |\[ERROR\] You did not use|(?:Format|Tool call) error:|Please always provide EXACTLY ONE|Your output was not formatted)/i;

/** Whether this is an agent's automatic answer to a reply with no tool call, such as a refusal. */
export function isComplaint(message: string): boolean {
  return COMPLAINT.test(message.slice(0, 100)) || message.slice(-500).includes("\nNow let's retry: ");
}

/** Returns the part of a message that a person may have written. */
export function personsPart(message: string): string {
  return isComplaint(message) ? '' : withoutContext(message);
}

const SUMMARY_WITHIN = 200;
const SUMMARY = anyOf(
  /^\W*(?:(?:here|this) is (?:a|the) )?summary(?: so far| of (?:the |our )?(?:conversation|work|session|progress|earlier|previous|prior))/,
  /^\W*(?:(?:previous )?(?:context|conversation)[ _](?:summary|compact)|compacted|state_snapshot)/,
  /^\W*(?:this session is being continued|another language model started|what did we do so far)/,
  /\b(?:conversation|context|history|(?:these|following|previous) messages|turns)\b.{0,40} (?:was|were|been) (?:compacted|summari[sz]ed)/,
);

/** A bare "Summary:" heading is weaker evidence, because people begin messages that way too. */
const HEADED_SUMMARY = /^\W*(?:(?:here|this) is (?:a|the) )?summary ?[:>\]#(\d]/i;

/** Whether the message is the summary that replaced a compacted history. A person's request for a summary does not count. */
export function isSummary(message: string, opensHistory = true): boolean {
  const start = message.slice(0, SUMMARY_WITHIN);
  return SUMMARY.test(start) || (opensHistory && HEADED_SUMMARY.test(start));
}

/** An agent's request for a summary comes before or after the history that it quotes. */
const REQUEST_WITHIN = 12_000;
const REQUEST_FOR_SUMMARY = anyOf(
  /\b(?:summary (?:of|from|about)|summari[sz](?:e|ing|ation of)|compact|condense|compress)(?: [\w-]+){0,5} (?:conversations?|dialog(?:ue)?|history|transcript|(?:these|following|previous) messages|(?:our|this|the) (?:chat|session))\b/,
  /\b(?:conversation|history|transcript)(?: \w+){0,2} to (?:summari[sz]e|compact)/,
  /\b(?:handoff|anchored|continuation|running|state) summary/,
  /\b(?:context|conversation) (?:checkpoint|summari[sz]|compact(?:ion|or)|extraction)/,
  /\bsummari[sz](?:ation|er) (?:agent|assistant)|<state_snapshot>|<summary><\/summary>/,
);

/**
 * Whether the message asks for a summary of the conversation, as an agent does to compact its history. A person may use
 * the same words. A false match only changes the form of a refusal, while a miss would lose the agent's history.
 */
export function asksForSummary(message: string): boolean {
  return [message.slice(0, REQUEST_WITHIN), message.slice(-REQUEST_WITHIN)].some((end) =>
    REQUEST_FOR_SUMMARY.test(end),
  );
}

const COUNTER = /\b(turn|iteration|attempt|round|try|retry|cycle)[ #:]{1,3}\d+/gi;

/** Equal for "Keep going (turn 3)" and "Keep going (turn 4)". */
export function withoutCounter(message: string): string {
  return message.replace(COUNTER, '$1');
}
