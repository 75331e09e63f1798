import { join } from 'node:path';
import type { Halt } from '../../policy/rules/rule.ts';
import { type StoreSettings, storeId } from '../home.ts';
import type { Store } from '../store.ts';
import { CONTROL, type Control, type IssuedKey, isNamedBy, type KeptBlock, latestOf, subjectOf } from './control.ts';
import { deliver } from './deliver.ts';
import { Markers } from './markers.ts';
import { importOldFile, oldRestrictions } from './old-file.ts';
import { Outbox } from './outbox.ts';

/** The keys and stops in force: those last read from the ledger, and the orders that still wait in the outbox. */
export class Controls {
  keys: readonly IssuedKey[] = [];
  halts: readonly Halt[] = [];
  blocks: readonly (KeptBlock & { readonly at: number })[] = [];
  /** False until the ledger has been read. Until then no issued key can be recognised. */
  isRead = false;
  readonly #home: { readonly settings: StoreSettings; readonly outbox: Outbox; readonly markers: Markers } | undefined;
  readonly #listeners: (() => void)[] = [];
  #stored: readonly Control[] = [];
  #readsBegun = 0;
  #latestRead = 0;
  #inForce = new Map<string, Control>();
  #keysByHash = new Map<string, IssuedKey>();
  #kills: readonly (Control & { readonly subject: string; readonly value: string })[] = [];

  /** With no settings, as in a replay, there are no controls. */
  constructor(settings?: StoreSettings) {
    if (!settings) return;
    const outbox = new Outbox(join(settings.home, 'outbox', storeId(settings)));
    const markers = new Markers(settings);
    this.#home = { settings, outbox, markers };
    const old = oldRestrictions(settings);
    markers.noteKeys(old);
    this.#stored = [...old, ...markers.keys, ...markers.stops];
    outbox.readNew();
    this.#apply();
  }

  get keysOn(): boolean {
    return Boolean(this.#inForce.get(CONTROL.keysOn)?.value);
  }

  get hasWaitingOrders(): boolean {
    return Boolean(this.#home?.outbox.orders.length);
  }

  keyNamed(name: string): IssuedKey | undefined {
    return this.keys.find((key) => CONTROL.key(key.name) === CONTROL.key(name));
  }

  keyWithHash(digest: string): IssuedKey | undefined {
    return this.#keysByHash.get(digest);
  }

  haltOn(client: string): Halt | undefined {
    return this.halts.find((halt) => halt.client === null || halt.client.toLowerCase() === client.toLowerCase());
  }

  /** The reason of a waiting kill that names this session. One that was given before `since` does not count. */
  killOf(session: { id: string; name: string | null }, since: number): string | undefined {
    return this.#kills.find(({ subject, revision }) => revision >= since && isNamedBy(subject, session))?.value;
  }

  /** The next revision of a control. It has no effect until it is stored or posted. */
  revise(name: string, value: string | null): Control {
    return { name, value, revision: Math.max(Date.now(), (this.#inForce.get(name)?.revision ?? 0) + 1) };
  }

  /**
   * Makes the revision that directly follows the one in force. Any other change made since then has a higher one, and
   * wins.
   */
  amend(name: string, value: string): Control {
    return { name, value, revision: (this.#inForce.get(name)?.revision ?? 0) + 1 };
  }

  /** Puts an order in the outbox. Returns false if it could not be written, so that only this process obeys it. */
  post(order: Control): boolean {
    const isSaved = this.#home?.outbox.add(order) ?? false;
    this.#apply();
    return isSaved;
  }

  async read(store: Store): Promise<void> {
    const number = ++this.#readsBegun;
    const stored = await store.controls();
    // Two connections may answer out of order.
    if (number < this.#latestRead) return;
    this.#latestRead = number;
    if (this.#home) {
      const { settings, outbox, markers } = this.#home;
      if (!this.isRead) importOldFile(settings, stored, outbox);
      markers.noteKeys(stored);
      markers.noteStops(stored);
      this.#stored = [...markers.keys, ...stored];
    }
    this.isRead = true;
    this.#apply();
  }

  /** Applies the orders that other processes have put in the outbox. */
  readOutbox(): void {
    if (this.#home?.outbox.readNew()) this.#apply();
  }

  /** Moves the outbox's orders to the ledger. Each stays in force throughout. */
  async deliver(store: Store): Promise<void> {
    const outbox = this.#home?.outbox;
    if (!outbox || outbox.orders.length === 0) return;
    const { orders } = outbox;
    for (const order of orders) await deliver(store, order);
    await this.read(store);
    for (const order of orders) outbox.remove(order);
    this.#apply();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  #apply(): void {
    this.#inForce = latestOf([...this.#stored, ...(this.#home?.outbox.orders ?? [])]);
    const standing = (kind: Parameters<typeof subjectOf>[1]): (Control & { subject: string; value: string })[] =>
      [...this.#inForce.values()].flatMap((control) => {
        const [subject, { value }] = [subjectOf(control, kind), control];
        return subject === undefined || value === null ? [] : { ...control, subject, value };
      });
    this.keys = standing('key')
      .map(({ value }): IssuedKey => JSON.parse(value))
      .sort((one, other) => one.name.localeCompare(other.name));
    this.#keysByHash = new Map(this.keys.map((key) => [key.hash, key]));
    this.halts = standing('halt')
      .sort((one, other) => one.subject.localeCompare(other.subject))
      .map(({ subject, value, revision }) => ({ client: subject || null, reason: value, at: revision }));
    this.blocks = standing('block').map(({ value, revision }) => ({ ...JSON.parse(value), at: revision }));
    this.#kills = standing('kill');
    for (const listener of this.#listeners) listener();
  }
}
