import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile } from '../../base/files.ts';
import { type Control, parseControls } from './control.ts';

/**
 * Orders that the ledger has not taken yet. Each is a file, which every process on this machine obeys, and which the
 * first of them to store the order deletes. Nothing is ever copied from the ledger to here.
 */
export class Outbox {
  readonly #folder: string;
  /** Orders that could not be written, as on a full disk. Only this process knows of them. */
  readonly #unsaved = new Set<Control>();
  readonly #saved = new Map<Control, string>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  get orders(): Control[] {
    return [...this.#saved.keys(), ...this.#unsaved];
  }

  /** Returns false if the order could only be kept in memory. */
  add(order: Control): boolean {
    const name = `${randomUUID()}.json`;
    try {
      replaceFile(join(this.#folder, name), JSON.stringify(order));
      this.#saved.set(order, name);
      return true;
    } catch {
      this.#unsaved.add(order);
      return false;
    }
  }

  remove(order: Control): void {
    const name = this.#saved.get(order);
    if (name) rmSync(join(this.#folder, name), { force: true });
    this.#saved.delete(order);
    this.#unsaved.delete(order);
  }

  /**
   * Returns true if another process has added an order. One whose file has gone stays here until this process has
   * delivered it too, so that there is no moment when it is neither here nor read from the ledger.
   */
  readNew(): boolean {
    const known = new Set(this.#saved.values());
    try {
      for (const name of existsSync(this.#folder) ? readdirSync(this.#folder) : []) {
        if (known.has(name) || !name.endsWith('.json')) continue;
        for (const order of parseControls(readFileSync(join(this.#folder, name), 'utf8'))) this.#saved.set(order, name);
      }
    } catch {
      // Another process has just stored an order and deleted its file. The next look finds the rest.
    }
    return this.#saved.size > known.size;
  }
}
