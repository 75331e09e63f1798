// Not all that comes in the user's role is a person's, and not all that a model writes is meant for one.

import { anyOf } from '../base/patterns.ts';

const CONTEXT_END =
  /<\/((?:system|environment|turn|session|runtime|ide|editor)[-_](?:reminder|details|context|info)|info-msg)>$/;
const LONGEST_TAG = 32;

/** Without the blocks that an agent appends. Only those at the end: what lies between two is the text's own. */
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

/** What an agent says by itself to a reply with no call in it, such as a refusal. */
export function isComplaint(message: string): boolean {
  return COMPLAINT.test(message.slice(0, 100)) || message.slice(-500).includes("\nNow let's retry: ");
}

/** What a person may have written of a message. */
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

/** People begin messages so too. */
const HEADED_SUMMARY = /^\W*(?:(?:here|this) is (?:a|the) )?summary ?[:>\]#(\d]/i;

/** What an agent puts in place of the history that it compacted. A person who asks for a summary is not one. */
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
 * Whether the message asks for a summary of the conversation, as an agent does to compact its history. A person may ask
 * in the same words. Taking that for an agent's costs only the form of a refusal, while a miss costs the history.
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
