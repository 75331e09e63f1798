import type { Services } from '../../governor/services.ts';
import { fateOf } from '../../policy/decision.ts';
import type { Evidence } from '../../policy/objection.ts';
import { settledFindings } from '../../store/sql/unitares.ts';
import type { ProxyGovernance } from '../../unitares/governance.ts';
import type { Incident } from '../../unitares/types.ts';

/** The ledger is also polled, because another process can settle a finding without changing any session. */
const LOOK_EVERY_MS = 1000;
const NAMED = ['kind', 'guard', 'guards', 'tool', 'tools'];
/** A model chooses a tool's name, so only what looks like one is sent. */
const PLAIN_NAME = /^[\w.:-]{1,64}$/;

/**
 * Files each stop and each flagged call with UNITARES as a finding. Open findings are kept in the ledger, so any
 * process with findings turned on can resolve one after a resume. The returned function stops the polling.
 */
export function keepFindings({ events, ledger, settings }: Services, unitares: ProxyGovernance): () => void {
  const server = URL.parse(settings.unitares?.url ?? '')?.host ?? '';
  const resolving = new Set<string>();
  let isDue = false;
  let looking: Promise<unknown> = Promise.resolve();

  const resolveSettled = (): void => {
    if (isDue) return;
    isDue = true;
    const look = async (): Promise<void> => {
      isDue = false;
      for (const kill of await ledger.query((store) => store.claimKills(server))) {
        unitares.file({ ...kill, code: 'manual_kill', what: 'was killed by an operator', isStop: true, facts: {} });
      }
      for (const { id, session } of await ledger.query((store) => settledFindings(store, server))) {
        if (!resolving.has(id)) unitares.resolve(id, session);
        resolving.add(id);
      }
    };
    looking = looking.then(look).catch(() => {});
  };

  events.on('stop', (session, { code, evidence, at }) => {
    if (code === 'manual_kill') return;
    const what = `was stopped: ${code}`;
    unitares.file({ session, topic: code, code, what, isStop: true, facts: factsIn(evidence), at });
  });
  events.on('decision', (decision) => {
    const { session, rule: code, effect, evidence, at } = decision;
    // A grant allowed this, so there is nothing to file.
    if (effect === 'warned') return;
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
  const timer = setInterval(resolveSettled, LOOK_EVERY_MS).unref();
  return () => clearInterval(timer);
}

function factsIn(evidence: Evidence): Incident['facts'] {
  const facts = Object.entries(evidence).flatMap(([key, value]): [string, string | number][] => {
    if (typeof value === 'number') return [[key, value]];
    const names = NAMED.includes(key) ? [value].flat().filter((name) => PLAIN_NAME.test(String(name))) : [];
    return names.length > 0 ? [[key, names.slice(0, 5).join(', ')]] : [];
  });
  return Object.fromEntries(facts);
}
