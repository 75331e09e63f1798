import { refused } from '../../base/failure.ts';
import { isRevoked } from '../../governor/clients.ts';
import type { Services } from '../../governor/services.ts';
import { fixedWording } from '../../policy/refusal.ts';
import { emergencyStop } from '../../policy/rules/outside.ts';
import type { Incoming } from '../exchange.ts';

/** Applies emergency stops and revocations to traffic that has no session, such as audio, a download or a WebSocket. */
export class HaltGate {
  readonly #services: Services;
  readonly #open = new Set<Incoming>();

  constructor(services: Services) {
    this.#services = services;
    const { controls } = services.ledger;
    const cutBarred = (): void => {
      for (const { client, reply } of this.#open) {
        if (controls.haltOn(client.name) || isRevoked(services.settings, controls, client)) reply.raw.destroy();
      }
    };
    controls.onChange(cutBarred);
    services.events.on('reloaded', cutBarred);
  }

  /** Throws during an emergency stop. Otherwise tracks the request, so that a later stop or revocation can cut it off. */
  admit(incoming: Incoming): void {
    const { code, fixedWording: wording } = emergencyStop;
    const { ledger, events } = this.#services;
    if (ledger.controls.haltOn(incoming.client.name)) {
      const failure = refused(code, fixedWording(code, wording));
      events.emit('rejected', failure);
      throw failure;
    }
    this.#open.add(incoming);
    incoming.reply.raw.once('close', () => this.#open.delete(incoming));
  }
}
