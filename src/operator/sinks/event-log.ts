import { setImmediate as nextTurn } from 'node:timers/promises';
import { describeError } from '../../base/errors.ts';
import { Lru } from '../../base/lru.ts';
import type { Services } from '../../governor/services.ts';
import type { Decision, Effect } from '../../policy/decision.ts';
import { saveCertificate } from '../../store/certificate-files.ts';
import type { RequestRecord, Stop } from '../../store/types.ts';
import { certificateFor, renderCertificate } from '../certificate.ts';

const ROUTES_LOGGED = 1000;
const HEADLINES: Partial<Record<Effect, string>> = {
  refused: 'refused',
  replaced: 'steered',
  would_stop: 'would have stopped',
  would_refuse: 'would have refused',
  warned: 'allowed by a grant',
};

/**
 * Logs events, and saves each stop's certificate. The returned function waits for the certificates that are being
 * saved.
 */
export function logEvents(services: Services, logsStops: boolean): () => Promise<void> {
  const { events, log } = services;
  const writing = new Set<Promise<void>>();
  const routesLogged = new Lru<true>(ROUTES_LOGGED);

  events.on('request', (record) => log.info(fieldsOf(record), record.outcome));
  events.on('request', ({ route, ungoverned }) => {
    if (route === null || !ungoverned || routesLogged.get(route)) return;
    routesLogged.set(route, true);
    log.warn({ route }, `${route} passed ungoverned: its replies cannot be read. \`uhaa coverage\` counts them`);
  });
  events.on('rejected', ({ status, code, reason }) => log.warn({ status, code }, `turned away: ${reason}`));
  events.on('decision', (decision) => logDecision(services, decision));
  events.on('stop', (session, stop, stored) => {
    if (logsStops) log.warn({ session, code: stop.code }, `stopped: ${stop.reason}`);
    const written = stored
      .then(() => certify(services, session, stop, logsStops))
      .finally(() => writing.delete(written));
    writing.add(written);
  });
  return async () => void (await Promise.all(writing));
}

function fieldsOf({ session, model, status, usage, durationMs, refusal, ungoverned }: RequestRecord): object {
  const tokens = usage.input + usage.output;
  return {
    session,
    model,
    status,
    tokens,
    ms: durationMs,
    refusal: refusal ?? undefined,
    ungoverned: ungoverned || undefined,
  };
}

function logDecision({ log }: Services, { session, rule, effect, reason }: Decision): void {
  // A stop is logged separately. UNITARES's blocks and outages are logged when they begin and end, not for each
  // request.
  if (effect === 'stopped' || rule === 'unitares_block' || rule === 'governance_unavailable') return;
  const headline = HEADLINES[effect];
  if (headline) log.warn({ session, code: rule }, `${headline}: ${reason}`);
  else log.info({ session }, effect === 'asked' ? `${reason} \`uhaa pending\` shows it.` : reason);
}

async function certify({ ledger, log, settings }: Services, id: string, stop: Stop, isLogged: boolean): Promise<void> {
  // A request that the stop has just cut is recorded by the next turn of the event loop, and belongs in the totals.
  await nextTurn();
  try {
    const certificate = await ledger.query(async (store) => {
      const session = await store.session(id);
      // The stop may have been lifted by now.
      return session && certificateFor(store, { ...session, stop });
    });
    if (!certificate) return;
    if (isLogged) log.warn({ certificate }, renderCertificate(certificate));
    saveCertificate(settings.home, certificate);
  } catch (error) {
    log.error({ session: id }, `the stop report could not be saved: ${describeError(error)}`);
  }
}
