import type { Services } from '../../governor/services.ts';
import { fateOf } from '../../policy/decision.ts';
import type { Evidence } from '../../policy/rules/rule.ts';
import { settledFindings } from '../../store/sql/unitares.ts';
import type { ProxyGovernance } from '../../unitares/governance.ts';
import type { Incident } from '../../unitares/types.ts';

const NAMED = ['kind', 'guard', 'guards', 'tool', 'tools'];
/** A model chooses a tool's name, so only what looks like one is sent. */
const PLAIN_NAME = /^[\w.:-]{1,64}$/;

/**
 * Files each stop and each flagged call with UNITARES. Open findings are kept in the ledger, so that a resume
 * resolves one whichever process filed it, as soon as any with this setting runs.
 */
export function keepFindings({ events, ledger, settings }: Services, unitares: ProxyGovernance): void {
  const server = URL.parse(settings.unitares?.url ?? '')?.host ?? '';
  const resolving = new Set<string>();
  let isDue = false;
  let looking: Promise<unknown> = Promise.resolve();

  const resolveSettled = (): void => {
    if (isDue) return;
    isDue = true;
    const look = async (): Promise<void> => {
      isDue = false;
      for (const { id, session } of await ledger.query((store) => settledFindings(store, server))) {
        if (!resolving.has(id)) unitares.resolve(id, session);
        resolving.add(id);
      }
    };
    // With the ledger down, its next change brings another look.
    looking = looking.then(look).catch(() => {});
  };

  events.on('stop', (session, { code, evidence, at }) => {
    const what = code === 'manual_kill' ? 'was killed by an operator' : `was stopped: ${code}`;
    unitares.file({ session, topic: code, code, what, isStop: true, facts: factsIn(evidence), at });
  });
  events.on('decision', (decision) => {
    const { session, rule: code, effect, evidence, at } = decision;
    const fate = effect === 'asked' ? 'held for approval' : evidence.question ? undefined : fateOf(decision);
    const what = fate
      ? `made a call that ${evidence.guard} flagged, which was ${fate}`
      : `would have been stopped: ${code}`;
    const topic = String(evidence.question ?? (fate ? evidence.guard : code));
    if (fate || effect === 'would_stop')
      unitares.file({ session, topic, code, what, isStop: !fate, facts: factsIn(evidence), at });
    if (effect === 'approved') resolveSettled();
  });
  events.on('governance', async (event) => {
    if (event.type === 'filed') await ledger.query((store) => store.addFinding(server, event.finding, event.incidents));
    else if (event.type === 'resolved') await ledger.query((store) => store.dropFinding(event.finding));
    else return;
    await looking;
    resolving.delete(event.finding);
    resolveSettled();
  });
  ledger.onChange(resolveSettled);
  resolveSettled();
}

function factsIn(evidence: Evidence): Incident['facts'] {
  const facts = Object.entries(evidence).flatMap(([key, value]): [string, string | number][] => {
    if (typeof value === 'number') return [[key, value]];
    const names = NAMED.includes(key) ? [value].flat().filter((name) => PLAIN_NAME.test(String(name))) : [];
    return names.length > 0 ? [[key, names.slice(0, 5).join(', ')]] : [];
  });
  return Object.fromEntries(facts);
}
