import { within } from '../../base/deadline.ts';
import { Lru } from '../../base/lru.ts';
import type { Services } from '../../governor/services.ts';
import { fateOf } from '../../policy/decision.ts';
import { guardsIn } from '../../policy/rules/calls.ts';
import type { Ledger } from '../../store/ledger.ts';
import type { Stop } from '../../store/types.ts';
import { Webhook } from './webhook.ts';

/** A shorter outage is not announced. */
const OUTAGE_AFTER_MS = 3000;
const BETWEEN_OUTAGES_MS = 5 * 60_000;
const BETWEEN_CALLS_MS = 5 * 60_000;
const SESSIONS_TOLD_OF = 1000;
const STORED_WITHIN_MS = 500;

/** Tells a webhook of stops, questions, withheld calls, pauses and outages. The function returned sends what is still waiting. */
export function keepNotifying(
  services: Services,
  url: string,
  consoleUrl: () => string,
): (deadlineMs: number) => Promise<void> {
  const { events, ledger, log } = services;
  const webhook = new Webhook(url, log, services.settings.outboundProxy);
  const say = (text: string): void => webhook.add(() => text);
  const unitares = new OutageWatch('UNITARES', say);
  const store = new OutageWatch('The ledger', say);

  events.on('stop', (session, stop, stored) => webhook.add(() => describeStop(ledger, session, stop, stored)));
  const toldAt = new Lru<number>(SESSIONS_TOLD_OF);
  events.on('decision', (decision) => {
    const { session, effect, evidence, at } = decision;
    const tell = (what: string): void => webhook.add(async () => `${await describeSession(ledger, session)} ${what}`);
    const call = `a call flagged by ${guardsIn(evidence).join(', ')}`;
    if (effect === 'asked') tell(`waits for approval of ${call}. Run \`uhaa pending\`, or open ${consoleUrl()}/_uhaa/`);
    const fate = fateOf(decision);
    // If an operator was asked about the call, they have been notified already.
    const wasAsked = evidence.answer !== undefined && evidence.answer !== 'unasked';
    if ((fate !== 'withheld' && fate !== 'replaced') || wasAsked || at - (toldAt.get(session) ?? 0) < BETWEEN_CALLS_MS)
      return;
    toldAt.set(session, at);
    tell(`made ${call}. It was withheld. See \`uhaa logs ${session}\`.`);
  });
  events.on('governance', (event) => {
    if (event.type === 'outage') unitares.down(event.reason);
    if (event.type === 'recovered') unitares.up();
    if (event.type === 'blocked')
      say(`UNITARES paused identity ${event.identity}: ${event.reason ?? 'no reason given'}`);
    if (event.type === 'lifted') say(`UNITARES lifted its pause of identity ${event.identity}.`);
  });
  events.on('request', () => {
    const { state, detail } = ledger.health();
    if (state === 'unavailable') store.down(detail ?? 'see the log');
    else store.up();
  });
  return (deadlineMs) => {
    unitares.close();
    store.close();
    return webhook.close(deadlineMs);
  };
}

async function describeStop(ledger: Ledger, id: string, stop: Stop, stored: Promise<void>): Promise<string> {
  await within(STORED_WITHIN_MS, stored);
  return `${await describeSession(ledger, id)} was stopped, ${stop.code}: ${stop.reason}. See \`uhaa logs ${id}\`.`;
}

async function describeSession(ledger: Ledger, id: string): Promise<string> {
  const session = await ledger.session(id);
  const labels = [session?.name, session?.agent, session?.client, session?.model].filter(Boolean).join(', ');
  return `Session ${id}${labels && ` (${labels})`}`;
}

/** Announces an outage that lasts, and then its end. One that keeps coming back is announced every few minutes. */
export class OutageWatch {
  readonly #subject: string;
  readonly #say: (text: string) => void;
  #state: 'up' | 'down' | 'announced' = 'up';
  #timer: NodeJS.Timeout | undefined;
  #quietUntil = 0;

  constructor(subject: string, say: (text: string) => void) {
    this.#subject = subject;
    this.#say = say;
  }

  down(reason: string): void {
    if (this.#state !== 'up') return;
    this.#state = 'down';
    const announce = (): void => {
      this.#state = 'announced';
      this.#quietUntil = Date.now() + BETWEEN_OUTAGES_MS;
      this.#say(`Governance outage. ${this.#subject} is unavailable: ${reason}`);
    };
    this.#timer = setTimeout(announce, Math.max(OUTAGE_AFTER_MS, this.#quietUntil - Date.now())).unref();
  }

  up(): void {
    clearTimeout(this.#timer);
    if (this.#state === 'announced') this.#say(`${this.#subject} is available again.`);
    this.#state = 'up';
  }

  close(): void {
    clearTimeout(this.#timer);
  }
}
