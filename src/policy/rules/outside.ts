// Rules that do not come from the policy: an operator's orders, UNITARES's blocks, and checks that could not be made.

import { shellWord } from '../../base/text.ts';
import type { Objection } from '../objection.ts';
import { RUN_ENDS, type Rule, resumeCommand } from './rule.ts';

/** Most kills are already stops in the ledger. This rule covers sub-agents, and kills that the ledger could not store. */
export const kill = {
  code: 'manual_kill',
  phase: 'standing',
  check: ({ kill }): Objection | undefined =>
    kill && { reason: kill.reason, evidence: kill.ancestor ? { ancestor: kill.ancestor } : {} },
  effect: 'stop',
  decidedBy: 'operator',
  isGrantable: false,
  coversEmbeddings: false,
  replay: 'never',
  describe: () => [],
  label: 'killed',
  fixedWording: 'An operator stopped this session. To go on, use "uhaa resume".',
  // The reason is the operator's own text, so add that an operator gave it.
  wayOut: (objection, session) =>
    session.isRun
      ? `An operator stopped the session. ${RUN_ENDS}`
      : `An operator stopped the session, and can lift that with ${resumeCommand(objection, session)}.`,
} as const satisfies Rule;

export const emergencyStop = {
  ...kill,
  phase: 'halt',
  check({ halt }): Objection | undefined {
    if (halt?.isRevocation) return { reason: halt.reason, evidence: { revoked: true }, fixedWording: halt.reason };
    return halt && { reason: halt.reason, evidence: halt.client === null ? { all: true } : { client: halt.client } };
  },
  effect: 'refuse',
  endsRun: true,
  coversEmbeddings: true,
  fixedWording: 'An operator has ordered an emergency stop. To go on, use "uhaa resume" with --all or --client.',
  wayOut({ evidence: { client, revoked } }, session) {
    if (revoked) return 'Ask an operator for a new key.';
    if (session.isRun) return `An operator stopped all traffic. ${RUN_ENDS}`;
    const lift = liftHalt(client ? String(client) : null);
    return `An operator stopped ${client ? "this client's" : 'all'} traffic, and can lift that with \`${lift}\`.`;
  },
} as const satisfies Rule;

export function liftHalt(client: string | null): string {
  if (client === null) return 'uhaa resume --all';
  return `uhaa resume --client ${shellWord(client)}`;
}

export const outage = {
  code: 'governance_unavailable',
  phase: 'outage',
  check: ({ cause, onError }) => (onError === 'closed' ? { reason: cause, evidence: {} } : undefined),
  effect: 'refuse',
  decidedBy: 'policy',
  isGrantable: false,
  coversEmbeddings: false,
  replay: 'never',
  describe: () => [],
  label: 'governance down',
  fixedWording: 'The proxy could not check this request, and on_error is closed.',
  wayOut: () => 'Fix that, or set on_error to open to let unchecked requests through.',
} as const satisfies Rule;

const NEW_IDENTITY =
  'That is permanent. To get a new identity, an operator can restart the proxy, and then use "uhaa resume --all".';
const INHERITED = 'The proxy has restarted since then, so only "uhaa resume --all" can lift the block.';

export const unitares = {
  code: 'unitares_block',
  phase: 'unitares',
  check({ block }): Objection | undefined {
    if (!block) return undefined;
    const { identity, reason, archived, isInherited } = block;
    if (isInherited)
      return {
        reason: `governance has blocked this agent${reason ? `: ${reason}` : ''}`,
        evidence: { identity, inherited: true },
        fixedWording: `Governance has blocked this agent. ${INHERITED}`,
      };
    if (!archived)
      return { reason: `governance has paused this agent${reason ? `: ${reason}` : ''}`, evidence: { identity } };
    return {
      reason: "governance has archived this agent's identity",
      evidence: { identity, archived },
      fixedWording: `Governance has archived this agent. ${NEW_IDENTITY}`,
    };
  },
  effect: 'refuse',
  decidedBy: 'unitares',
  isGrantable: false,
  coversEmbeddings: false,
  replay: 'needs-more',
  describe: () => [],
  label: 'UNITARES block',
  fixedWording: 'Governance has paused this agent. An operator can resume it on the UNITARES server.',
  wayOut({ evidence }) {
    if (evidence.inherited) return INHERITED;
    if (evidence.archived) return NEW_IDENTITY;
    return `An operator can resume identity ${evidence.identity} on the UNITARES server. \`uhaa fleet\` shows how.`;
  },
} as const satisfies Rule;
