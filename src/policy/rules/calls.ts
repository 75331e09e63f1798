import { matchesGlob } from '../../base/glob.ts';
import { printable, sentence } from '../../base/text.ts';
import { type Rule, untilResumed } from './rule.ts';

export const toolScope = {
  code: 'tool_scope_violation',
  phase: 'reply',
  check({ actions }, { tools }) {
    const outside = actions.filter(({ name, kind }) => {
      const listedIn = (globs: readonly string[]): boolean => globs.some((glob) => matchesGlob(glob, name.trim()));
      // A script that only calls tools needs no leave of its own, since each of those does.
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

export const guard = {
  code: 'guard_block',
  phase: 'call',
  check({ tool, verdict }, { onError }) {
    if (verdict.verdict === 'block') {
      return {
        reason: `the ${verdict.guard} guard withheld a tool call. ${verdict.reason}`,
        evidence: { guard: verdict.guard, tool: printable(tool), saferWay: verdict.saferWay },
        isFinal: verdict.guard === 'self-protection',
      };
    }
    if (verdict.verdict === 'pass' || onError === 'open') return undefined;
    return {
      reason: `a tool call was withheld unanalysed. ${verdict.reason}`,
      evidence: {
        guard: 'limits',
        tool: printable(tool),
        saferWay: 'do the work in smaller steps, with each command written out',
      },
    };
  },
  effect: 'refuse',
  decidedBy: 'guard',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'needs-more',
  describe: ({ guards }) => [guards.length > 0 && `${guards.length} tool-call guards`],
  label: 'destructive call',
  fixedWording: 'A destructive tool call was withheld. An operator can allow it with "uhaa grant".',
  wayOut({ evidence, isFinal }, { id }) {
    const grant = `An operator can allow it with \`uhaa grant ${id} --symptoms guard_block --duration 10m --reason WHY\`.`;
    return sentence(String(evidence.saferWay)) + (isFinal ? '' : ` ${grant}`);
  },
} as const satisfies Rule;
