import { clientNamed } from '../config/settings.ts';
import type { Refusal } from '../policy/decision.ts';
import { refusalFor } from '../policy/refusal.ts';
import { CONTROL } from '../store/controls/control.ts';
import { isRevoked } from './clients.ts';
import type { Decider } from './decider.ts';
import { SessionContext } from './sessions/context.ts';
import type { Registry } from './sessions/registry.ts';
import type { Session } from './sessions/session.ts';
import type { Surroundings } from './surroundings.ts';

/** Carries out emergency stops, and the kills that wait in the outbox while the ledger cannot take them. */
export class Kills {
  readonly #around: Surroundings;
  readonly #decider: Decider;
  readonly #registry: Registry;

  constructor(around: Surroundings, decider: Decider, registry: Registry) {
    this.#around = around;
    this.#decider = decider;
    this.#registry = registry;
    const haltAll = (): void => {
      for (const session of registry.working) this.halt(session);
    };
    around.events.on('reloaded', haltAll);
    around.ledger.controls.onChange(() => {
      haltAll();
      if (around.ledger.controls.hasWaitingOrders) void this.obey(registry.all);
    });
  }

  /** Stops the sessions that a waiting kill names. Returns undefined if there are none. */
  obey(sessions: readonly Session[]): Promise<void> | undefined {
    const { ledger } = this.#around;
    // Without the ledger, only a run's start time is known. Any other session may predate the kill.
    const reasonFor = (session: Session): string | undefined =>
      session.isKilled ? undefined : ledger.controls.killOf(session.identity, session.isRun ? session.startedAt : 0);
    const unaware = sessions.filter(reasonFor);
    if (unaware.length === 0) return undefined;
    // The ledger may have the stop already, or an operator may have lifted it since.
    const confirmed = this.#registry.syncAll(unaware).then(() => ledger.refreshControls());
    return confirmed.then(() => {
      for (const session of unaware) {
        const reason = reasonFor(session);
        if (reason === undefined) continue;
        this.#decider.apply(this.#contextOf(session), 'standing', { kill: { reason } });
        cutReplies(session);
        // Post the kill under the session's full id, which the ledger can store even if it never gets the session's
        // row.
        ledger.controls.post(ledger.controls.revise(CONTROL.kill(session.id), reason));
      }
    });
  }

  /** Cuts the session's replies if an emergency stop covers it or their key is revoked. A stop also ends a run. */
  halt(session: Session): void {
    for (const context of session.contexts.filter((each) => each.session === session && !each.signal.aborted)) {
      const own = new SessionContext([session], context.client, true);
      const refusal = this.#decider.halted(own) ?? this.#revoked(own);
      if (refusal) context.abort(refusal);
    }
    if (session.isRun && !session.isKilled) this.#decider.halted(this.#contextOf(session));
  }

  #revoked(context: SessionContext): Refusal | undefined {
    const { settings, ledger, now } = this.#around;
    if (!isRevoked(settings, ledger.controls, context.client)) return undefined;
    const halt = {
      client: context.client.name,
      reason: 'An operator revoked this key.',
      at: now(),
      isRevocation: true,
    } as const;
    return this.#decider.apply(context, 'halt', { halt });
  }

  #contextOf(session: Session): SessionContext {
    return new SessionContext([session], clientNamed(this.#around.settings, session.identity.client), true);
  }
}

/** Cuts the replies of a killed session and of its sub-agents. */
export function cutReplies({ id, stop, contexts }: Session): void {
  if (!stop) return;
  const inherited = { ...stop, evidence: { ancestor: id } };
  for (const context of [...contexts]) context.abort(refusalFor(inherited, context.session));
}
