import { matchesGlob } from '../../base/glob.ts';
import { printable, sentence } from '../../base/text.ts';
import { formatDuration } from '../../base/units.ts';
import { LIMITS_GUARD } from '../../guard/types.ts';
import type { Evidence } from '../objection.ts';
import { type Rule, untilResumed } from './rule.ts';

export const toolScope = {
  code: 'tool_scope_violation',
  phase: 'reply',
  check({ actions }, { tools }) {
    const outside = actions.filter(({ name, kind }) => {
      const listedIn = (globs: readonly string[]): boolean => globs.some((glob) => matchesGlob(glob, name.trim()));
      // Check a script's inner calls against the allow list, not the script itself.
      return listedIn(tools.deny) || (tools.allow !== null && kind !== 'calls' && !listedIn(tools.allow));
    });
    if (outside.length === 0) return undefined;
    return {
      // A tool's name is model output, so it goes in the evidence and not to the client.
      reason: 'the model called a tool outside policy.tools',
      evidence: { tools: outside.slice(0, 10).map(({ name }) => printable(name)) },
    };
  },
  effect: 'stop',
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'tried',
  describe: ({ tools }) => [
    tools.allow && `tools only [${tools.allow.join(' ')}]`,
    tools.deny.length > 0 && `tools never [${tools.deny.join(' ')}]`,
  ],
  label: 'tool out of scope',
  fixedWording: 'This session was stopped for a tool call outside policy.tools. To go on, use "uhaa resume".',
  wayOut: untilResumed,
} as const satisfies Rule;

const PLACEHOLDER_GUARD = 'placeholder';
const IN_SMALLER_STEPS = 'do the work in smaller steps, with each command written out';
const BLOCKS_THAT_STOP = { inARow: 3, total: 20 };

export const guard = {
  code: 'guard_block',
  phase: 'call',
  check({ tool, verdict, offended, doubt }, { onError }) {
    const guards = doubt && onError === 'closed' ? [...offended, LIMITS_GUARD] : offended;
    if (verdict.verdict === 'pass' || guards.length === 0) return undefined;
    const { guard = LIMITS_GUARD, saferWay = IN_SMALLER_STEPS } = verdict.verdict === 'block' ? verdict : {};
    const isFinal = guard === 'self-protection';
    return {
      reason: verdict.reason,
      evidence: { guard, tool: printable(tool), saferWay, ...(guards.length > 1 && { guards }) },
      isFinal,
      fixedWording: isFinal ? 'A tool call that would change the supervision of this agent was withheld.' : undefined,
    };
  },
  effect: 'refuse',
  decidedBy: 'guard',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'needs-more',
  describe: ({ guards, onBlock, askTimeoutMs, keepFlagged }) => [
    guards.length > 0 && `${guards.length} tool-call guards`,
    onBlock === 'continue' && 'a note in place of a flagged call',
    onBlock === 'ask' && `a flagged call waits ${formatDuration(askTimeoutMs)} for approval`,
    keepFlagged && 'flagged calls stored',
  ],
  label: 'destructive call',
  fixedWording: 'A destructive tool call was withheld. An operator can allow it with "uhaa grant".',
  wayOut({ evidence }, session) {
    const grant = narrowestGrant(session.id, evidence);
    const then = session.isRun ? `, and go on with \`uhaa run --session ${session.id}\`` : '';
    return sentence(String(evidence.saferWay)) + (grant ? ` An operator can allow it with \`${grant}\`${then}.` : '');
  },
} as const satisfies Rule;

/** Known placeholders are restored before this rule runs. One that remains would be written into the user's files. */
export const strayPlaceholder = {
  ...guard,
  phase: 'call',
  isOn: ({ mask }) => mask,
  check({ tool, holdsPlaceholder }) {
    if (!holdsPlaceholder) return undefined;
    const saferWay = 'Read the file that holds the credential again, and copy its placeholder exactly.';
    return {
      reason: 'The call holds a placeholder for a credential whose value is not in this conversation.',
      evidence: { guard: PLACEHOLDER_GUARD, tool: printable(tool), saferWay },
      isFinal: true,
      fixedWording: 'A tool call was withheld, because it holds a placeholder for a credential that is not known.',
    };
  },
  describe: () => ['credentials masked'],
} as const satisfies Rule;

/** Whether this guard's blocks are final, so that no grant or approval lets the call through. */
export function isFinalGuard(name: string): boolean {
  return name === 'self-protection' || name === PLACEHOLDER_GUARD;
}

export const repeatedBlocks = {
  ...guard,
  phase: 'steering',
  check({ inARow, total, guards }) {
    const isStreak = inARow >= BLOCKS_THAT_STOP.inARow;
    if (!isStreak && total < BLOCKS_THAT_STOP.total) return undefined;
    return {
      reason: `a tool call was withheld ${isStreak ? `${inARow} times in a row` : `${total} times in this session`}`,
      evidence: { kind: 'repeated', running: inARow, total, guards },
      // Grants apply earlier: a call that a grant lets through is not counted as a block.
      isFinal: true,
    };
  },
  effect: 'stop',
  describe: () => [],
  fixedWording: 'This session was stopped for repeated destructive tool calls. To go on, use "uhaa resume".',
  wayOut: untilResumed,
} as const satisfies Rule;

/** The names of all the guards that flagged a call. */
export function guardsIn({ guard, guards = guard }: Evidence): string[] {
  return [guards ?? []].flat().map(String);
}

/**
 * The command that allows this exact call once, or undefined if no grant can. Receipts from older releases name no
 * call, so they get a five-minute grant.
 */
export function narrowestGrant(session: string, evidence: Evidence): string | undefined {
  const guards = guardsIn(evidence);
  if (guards.length === 0 || guards.some(isFinalGuard)) return undefined;
  const extent = evidence.call ? `--once --call ${evidence.call}` : '--duration 5m';
  return `uhaa grant ${session} --guards ${guards.join(',')} ${extent} --reason WHY`;
}
