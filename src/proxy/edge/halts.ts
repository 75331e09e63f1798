import { refused } from '../../base/failure.ts';
import { fixedWording } from '../../policy/refusal.ts';
import { emergencyStop } from '../../policy/rules/outside.ts';
import type { Controls } from '../../store/controls.ts';
import type { Incoming } from '../exchange.ts';

/** Holds to an emergency stop what has no session, such as audio, a model's download or a WebSocket. */
export class HaltGate {
  readonly #controls: Controls;
  readonly #open = new Set<Incoming>();

  constructor(controls: Controls) {
    this.#controls = controls;
    controls.onChange(() => {
      for (const { client, reply } of this.#open) if (controls.haltOn(client.name)) reply.raw.destroy();
    });
  }

  /** Throws the refusal. */
  admit(incoming: Incoming): void {
    const { code, fixedWording: wording } = emergencyStop;
    if (this.#controls.haltOn(incoming.client.name)) throw refused(code, fixedWording(code, wording));
    this.#open.add(incoming);
    incoming.reply.raw.once('close', () => this.#open.delete(incoming));
  }
}
