import { clientNamed } from '../config/settings.ts';
import { refusalFor } from '../policy/refusal.ts';
import type { Decider } from './decider.ts';
import type { Surroundings } from './services.ts';
import { SessionContext } from './sessions/context.ts';
import type { Registry } from './sessions/registry.ts';
import type { Session } from './sessions/session.ts';

/** Carries out the kills and emergency stops in the ledger's controls, which hold even while its store does not. */
export class Kills {
  readonly #around: Surroundings;
  readonly #decider: Decider;
  readonly #registry: Registry;

  constructor(around: Surroundings, decider: Decider, registry: Registry) {
    this.#around = around;
    this.#decider = decider;
    this.#registry = registry;
    around.ledger.controls.onChange((killed) => {
      for (const session of registry.working) this.halt(session);
      void this.obey([...new Set([...registry.working, ...killed.flatMap((id) => registry.find(id) ?? [])])]);
    });
  }

  /** Stops those that are killed and do not know it. Undefined if there are none. */
  obey(sessions: readonly Session[]): Promise<void> | undefined {
    const { ledger } = this.#around;
    const reasonFor = (session: Session): string | undefined =>
      session.isKilled ? undefined : ledger.controls.killOf(session.identity);
    const unaware = sessions.filter(reasonFor);
    if (unaware.length === 0) return undefined;
    // In this order: the store may have the stop already, or have lifted both it and the order.
    const confirmed = this.#registry.syncAll(unaware).then(() => ledger.refreshControls());
    return confirmed.then(() => {
      for (const session of unaware) {
        const reason = reasonFor(session);
        if (reason === undefined) continue;
        this.#decider.apply(this.#contextOf(session), 'standing', { kill: { reason } });
        cutReplies(session);
      }
    });
  }

  /** Cuts its replies if an emergency stop covers it, and ends it if it is a run. */
  halt(session: Session): void {
    for (const context of session.contexts.filter((each) => each.session === session && each.onKill)) {
      const refusal = this.#decider.halted(context);
      if (refusal) context.onKill?.(refusal);
    }
    if (session.isRun && !session.isKilled) this.#decider.halted(this.#contextOf(session));
  }

  #contextOf(session: Session): SessionContext {
    return new SessionContext([session], clientNamed(this.#around.settings, session.identity.client), true);
  }
}

/** Its own and its sub-agents'. */
export function cutReplies({ id, stop, contexts }: Session): void {
  if (!stop) return;
  const inherited = { ...stop, evidence: { ancestor: id } };
  for (const { session, onKill } of [...contexts]) onKill?.(refusalFor(inherited, session));
}
