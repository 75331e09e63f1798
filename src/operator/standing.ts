import { ruleLabel } from './decision-words.ts';
// Describes a session's state, in the words that the commands and the console share.

import { withFullStop } from '../base/text.ts';
import { checkSpend } from '../policy/budget.ts';
import { type Decision, FATE_WORDS, type Fate } from '../policy/decision.ts';
import { liftHalt } from '../policy/rules/outside.ts';
import type { Halt } from '../policy/rules/rule.ts';
import type { Grant, SessionBlock, SessionRecord } from '../store/types.ts';
import { formatCount } from './figures.ts';

type Named = Pick<SessionRecord, 'name' | 'agent' | 'model' | 'parent'> & {
  readonly folder?: string | null | undefined;
  readonly user?: string | null | undefined;
};

export interface Inherited {
  /** The ancestor whose kill or budget keeps it from going on. */
  readonly heldBy: string | null;
  /** Its own block by UNITARES, or else an ancestor's. */
  readonly block: SessionBlock | null;
  /** Its ancestors' grants, which cover it too. */
  readonly inheritedGrants: readonly Grant[];
}

/** Matches a session name that an agent generated: a UUID, or a long string of letters and digits. */
const GENERATED = /[\da-f]{8}-[\da-f]{4}-|^(?:\w{2,8}_)?(?=\w*\d)[a-z\d_]{16,}$/i;
/** What these libraries send as their `User-Agent`, whichever program uses them. */
const SDK = /^(?:Async)?(OpenAI|Anthropic|AzureOpenAI)$/;

/**
 * Adds what each session inherits from its ancestors. The list must be in tree order, with each session after its
 * ancestors.
 */
export function withInherited<Entry extends { readonly session: SessionRecord; readonly depth: number }>(
  entries: readonly Entry[],
): (Entry & Inherited)[] {
  const line: SessionRecord[] = [];
  return entries.map((entry) => {
    const { session, depth } = entry;
    const ancestors = line.slice(0, depth);
    line[depth] = session;
    const inheritedGrants = ancestors.flatMap(({ grants }) => grants);
    const block = session.block ?? ancestors.findLast((each) => each.block)?.block ?? null;
    const maySpend = [...inheritedGrants, ...session.grants].some(({ symptoms }) => symptoms.includes('token_runaway'));
    // A spent budget holds sub-agents only in enforce mode, and a stop is the only sign of that mode here.
    const holds = ({ id, stop, budget, spent }: SessionRecord): boolean =>
      stop?.code === 'manual_kill' ||
      (!maySpend &&
        checkSpend(budget, spent) !== undefined &&
        (stop !== null || session.stop?.evidence.ancestor === id));
    return { ...entry, heldBy: ancestors.find(holds)?.id ?? null, inheritedGrants, block };
  });
}

/** Such as `2 flagged calls withheld, 1 let through`. Undefined unless a call was flagged or every request failed. */
export function troubleOf(session: Pick<SessionRecord, 'flagged' | 'failed'>, requests: number): string | undefined {
  // A call that a note replaced was withheld too, so the two are counted together.
  const { withheld, replaced } = session.flagged;
  const flagged = { ...session.flagged, withheld: withheld + replaced, replaced: 0 };
  const fates = (Object.entries(flagged) as [Fate, number][]).filter(([, count]) => count > 0);
  const counted = fates.map(
    ([fate, count], index) => `${index === 0 ? formatCount(count, 'flagged call') : count} ${FATE_WORDS[fate]}`,
  );
  const failed = session.failed > 0 && session.failed === requests ? ['every request failed'] : [];
  return [...counted, ...failed].join(', ') || undefined;
}

/** Says in words what a grant lifts. */
export function coverOf({
  symptoms,
  guards,
  once,
}: { readonly symptoms: readonly string[] } & Pick<Grant, 'guards' | 'once'>): string {
  const ofGuards = guards ? `the ${guards.join(', ')} guard${guards.length > 1 ? 's' : ''}` : 'every guard';
  return (
    symptoms
      .map((symptom) => (symptom === 'guard_block' ? ofGuards : `the ${ruleLabel(symptom).replaceAll(' ', '-')} rule`))
      .join(', ') + (once ? ', for the withheld call, once' : '')
  );
}

/** Summarises which guards the grants lift, such as `2 guards off`. Returns undefined if they lift none. */
export function guardsOff(grants: readonly Grant[]): string | undefined {
  const lifting = grants.filter(({ symptoms }) => symptoms.includes('guard_block'));
  if (lifting.length === 0) return undefined;
  const lasting = lifting.filter(({ once }) => !once);
  if (lasting.length === 0) return `${formatCount(lifting.length, 'call')} allowed once`;
  const named = new Set(lasting.flatMap(({ guards }) => guards ?? []));
  return `${lasting.every(({ guards }) => guards) ? formatCount(named.size, 'guard') : 'all guards'} off`;
}

/** A session's title: its user, if known, and then the name that a person chose, or else its agent or model. */
export function titleOf(session: Named): string {
  return session.user ? `${session.user}: ${subjectOf(session)}` : subjectOf(session);
}

function subjectOf({ name, agent, model, parent, folder }: Named): string {
  const project = folder?.match(/([^\\/]+)[\\/]*$/)?.[1];
  if (name !== null && !GENERATED.test(name)) return project ? `${name} in ${project}` : name;
  const sdk = SDK.exec(agent ?? '')?.[1];
  const who = parent
    ? 'sub-agent'
    : sdk
      ? `${model || 'a client'} via ${sdk} SDK`
      : (agent ?? (model || 'unnamed session'));
  // Ids that begin with a time differ only at their end.
  return name === null ? who : `${who} ${name.slice(-6)}`;
}

/** Returns the agent's name, unless the title already has it. */
export function agentBeside(session: Named): string | null {
  const isNamed = session.name !== null && !GENERATED.test(session.name);
  return (isNamed && session.agent !== session.name) || session.parent ? session.agent : null;
}

/** What else is known of the session, for the line under its title. */
export function labelsOf(session: Named & Pick<SessionRecord, 'client'>): string {
  return [session.client, agentBeside(session), session.model, session.folder].filter(Boolean).join(' · ');
}

/** Says what a grant lifted and until when, from the decision that recorded it. */
export function grantTermsIn(
  { evidence: { symptoms, guards, once, until } }: Pick<Decision, 'evidence'>,
  formatMoment: (at: number) => string,
): string | undefined {
  if (typeof symptoms !== 'object') return undefined;
  const cover = coverOf({
    symptoms,
    guards: typeof guards === 'object' ? guards : undefined,
    once: once ? true : undefined,
  });
  return until ? `${cover}, until ${formatMoment(Date.parse(String(until)))}` : cover;
}

export function blockInWords({ identity, reason, lift }: SessionBlock): string {
  return `UNITARES blocks identity ${identity}: ${withFullStop(reason)} ${lift}`;
}

export function haltInWords({ client, reason }: Halt): string {
  const who = client === null ? 'All traffic' : `Client ${client}`;
  return `${who} is stopped: ${withFullStop(reason)} \`${liftHalt(client)}\` lifts that.`;
}

export function inheritedBlockInWords({ identity, reason }: Pick<SessionBlock, 'identity' | 'reason'>): string {
  const block = `UNITARES blocked identity ${identity}: ${withFullStop(reason)}`;
  return `${block} After a restart of the proxy, only \`${liftHalt(null)}\` lifts that.`;
}
