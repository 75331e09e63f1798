import type { Finding, Refusal, RefusalCode } from './decision.ts';

const OWN_PREFIX = '[uhaa] ';
const UNITARES_PREFIX = '[UNITARES] ';
const RUN_ENDS = 'The run ends here.';

/** A person's message lifts a loop stop, until the session has been stopped this often. */
export const LOOP_STOP_THAT_HOLDS = 3;

/**
 * For `refusal: error`. Agents search an error's text for status-like numbers and for words such as "timeout" and
 * "token limit", and retry when they find one, so these have none and take no values.
 */
const FIXED_WORDING: Record<RefusalCode, string> = {
  unitares_block: 'Governance has paused this agent. An operator can resume it on the UNITARES server.',
  governance_unavailable: 'Governance could not decide on this request, and on_error is closed.',
  loop: 'This session was stopped for repeating the same tool calls. To go on, use "uhaa resume".',
  token_runaway: 'The budget is spent. To go on, use "uhaa resume" or raise the budget.',
  wall_clock: 'This session has used its active time. To go on, use "uhaa resume".',
  tool_scope_violation: 'This session was stopped for a tool call outside policy.tools. To go on, use "uhaa resume".',
  manual_kill: 'An operator stopped this session. To go on, use "uhaa resume".',
  model_not_allowed: 'This model is not in policy.models.allow. Use another, or have it added.',
  route_mismatch: 'Another model answered than the one asked for. Declare it in policy.models.aliases to accept it.',
  guard_block: 'A destructive tool call was withheld. An operator can allow it with "uhaa grant".',
  ambiguous_request: 'This exchange cannot be read in one way only. Send plain JSON that gives each key once.',
};

export function fixedWording(code: RefusalCode): string {
  return `${prefixOf(code)}${FIXED_WORDING[code]} See "uhaa logs" for details (${code}).`;
}

interface Refused {
  readonly id: string;
  readonly loopStops: number;
  readonly isRun?: boolean;
}

/** The cause, the way to lift it, and the code and session to look up. */
export function refusalFor(finding: Finding, session: Refused): Refusal {
  const { code, reason } = finding;
  const cause = sentence(reason);
  const text = `${prefixOf(code)}${cause} ${wayOut(finding, session)} (${code}, session ${session.id})`;
  return { code, text };
}

/** The refusal that ends an assistant's text, if one does. */
export function refusalIn(text: string): string | undefined {
  const start = Math.max(text.lastIndexOf(OWN_PREFIX), text.lastIndexOf(UNITARES_PREFIX));
  return start >= 0 && /, session \w+\)\s*$/.test(text.slice(-64)) ? text.slice(start) : undefined;
}

function wayOut({ code, evidence }: Finding, session: Refused): string {
  if (evidence.wayOut !== undefined) return String(evidence.wayOut);
  // A sub-agent is held by its parent's kill or budget, so that is the session to resume.
  const resume = `\`uhaa resume ${evidence.ancestor ?? session.id}\``;
  switch (code) {
    case 'unitares_block':
      return `An operator can resume identity ${evidence.identity} on the UNITARES server.`;
    case 'governance_unavailable':
      return 'Mend that, or set on_error to open.';
    case 'loop':
      if (session.isRun) return RUN_ENDS;
      return session.loopStops < LOOP_STOP_THAT_HOLDS
        ? `The session is stopped until your next message, or ${resume}.`
        : `The session keeps looping, so it stays stopped until an operator runs ${resume}.`;
    case 'manual_kill':
      // The cause is in the operator's own words, which need not say whose they are.
      return session.isRun
        ? `An operator stopped the session. ${RUN_ENDS}`
        : `An operator stopped the session, and can lift that with ${resume}.`;
    case 'model_not_allowed':
      return 'Use a listed model, or have it added to policy.models.allow.';
    case 'route_mismatch':
      return 'If both names are one model, declare that in policy.models.aliases.';
    case 'guard_block':
      return evidence.guard === 'self-protection'
        ? sentence(String(evidence.saferWay))
        : `${sentence(String(evidence.saferWay))} An operator can allow it with \`uhaa grant ${session.id} --symptoms guard_block --duration 10m --reason WHY\`.`;
    case 'ambiguous_request':
      return 'Send plain JSON that gives each key once.';
    default:
      return session.isRun ? RUN_ENDS : `The session is stopped until an operator runs ${resume}.`;
  }
}

function prefixOf(code: RefusalCode): string {
  return code === 'unitares_block' ? UNITARES_PREFIX : OWN_PREFIX;
}

function sentence(clause: string): string {
  return clause.charAt(0).toUpperCase() + clause.slice(1) + (/[.!?]$/.test(clause) ? '' : '.');
}
