import { hash } from 'node:crypto';
import { appendFileSync, mkdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PRIVATE_FILE, PRIVATE_FOLDER } from '../base/files.ts';
import { parseObject } from '../base/json.ts';
import type { Settings } from '../config/settings.ts';
import type { Period } from '../policy/budget.ts';
import type { Budget, PresetName } from '../policy/policy.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { CHECKSUM_MODULUS, type Control } from './sql/controls.ts';

export interface IssuedKey extends Readonly<Record<Period, Pick<Budget, 'usd' | 'tokens'>>> {
  readonly name: string;
  /** SHA-256. The key is random and long, so there is nothing to guess. */
  readonly hash: string;
  readonly policy: PresetName | null;
  readonly createdAt: number;
}

interface Named {
  readonly id: string;
  readonly name: string | null;
}

/** The controls' names. A key's value is JSON, a halt's and a kill's is the reason, and null ends one. */
export const CONTROL = {
  keysOn: 'keys',
  key: (name: string) => `key:${name.toLowerCase()}`,
  halt: (client: string | null) => `halt:${client ?? ''}`,
  kill: (session: string) => `kill:${session}`,
  /** For one of the last replies of a killed session that has no name. Its value is the session. */
  reply: (key: string) => `reply:${key}`,
};

/** A kill that was given with no ledger to look in names its session as it was typed. */
export const SHORTEST_PREFIX = 4;

export function killsNaming({ id, name }: Named): string[] {
  const starts = Array.from({ length: id.length + 1 - SHORTEST_PREFIX }, (_, cut) => id.slice(0, id.length - cut));
  return [...starts, ...(name === null ? [] : [name])].map(CONTROL.kill);
}

/** One for each store that this home has used. */
export function controlFile({ home, store }: Pick<Settings, 'home' | 'store'>): string {
  const database = store?.replace(/^.*(?:@|:\/\/)|[?&](?:password|ssl\w+)=[^&]*/g, '');
  return join(
    home,
    database === undefined ? 'controls.jsonl' : `controls-${hash('sha256', database).slice(0, 12)}.jsonl`,
  );
}

/**
 * What no outage or repair may undo: issued keys, emergency stops and kills. Every process has them all, and copies
 * are in the store and in a file that is only added to. Where two copies differ, the later revision wins.
 */
export class Controls {
  readonly #file: string | undefined;
  readonly #entries = new Map<string, Control>();
  readonly #keys = new Map<string, IssuedKey>();
  readonly #hashes = new Map<string, IssuedKey>();
  readonly #listeners: ((killed: readonly string[]) => void)[] = [];
  #kills = 0;
  #checksum = 0;
  #fileVersion: string | undefined;
  /** False until a copy has been read, when there is no telling whether keys are on. */
  isKnown = false;

  constructor(file?: string) {
    this.#file = file;
    this.readFile();
  }

  get keysOn(): boolean {
    return this.#value(CONTROL.keysOn) !== undefined;
  }

  get keys(): IssuedKey[] {
    return [...this.#keys.values()].sort((one, other) => one.name.localeCompare(other.name));
  }

  get halts(): Halt[] {
    return [...this.#entries.keys()].flatMap(
      (name) => (name.startsWith('halt:') && this.#halt(name.slice(5) || null)) || [],
    );
  }

  /** Equal to the store's while the two agree. */
  get checksum(): number {
    return this.#checksum;
  }

  keyNamed(name: string): IssuedKey | undefined {
    return this.#keys.get(CONTROL.key(name));
  }

  keyWithHash(digest: string): IssuedKey | undefined {
    return this.#hashes.get(digest);
  }

  haltOn(client: string): Halt | undefined {
    return this.#halt(null) ?? this.#halt(client);
  }

  /** The reason. */
  killOf(session: Named): string | undefined {
    return this.#kills === 0
      ? undefined
      : killsNaming(session)
          .map((name) => this.#value(name))
          .find(Boolean);
  }

  /** The session that gave this reply, while it is killed. */
  killedAfter(replyKey: string): string | undefined {
    const session = this.#value(CONTROL.reply(replyKey));
    return session !== undefined && this.isSet(CONTROL.kill(session)) ? session : undefined;
  }

  isSet(name: string): boolean {
    return this.#value(name) !== undefined;
  }

  /** The next revision of a control. It has no effect until it is given to `take`. */
  revise(name: string, value: string | null): Control {
    return { name, value, revision: Math.max(Date.now(), (this.#entries.get(name)?.revision ?? 0) + 1) };
  }

  /** Takes those that are later than its own. False if the file could not be written. */
  take(controls: readonly Control[]): boolean {
    const later = this.#merge(controls);
    const isSaved = (later.length === 0 && this.isKnown) || this.#append(later);
    this.isKnown = true;
    return isSaved;
  }

  /** Those of its own that are later than these, or missing from them. */
  aheadOf(controls: readonly Control[]): Control[] {
    const revisions = new Map(controls.map(({ name, revision }) => [name, revision]));
    return [...this.#entries.values()].filter(({ name, revision }) => revision > (revisions.get(name) ?? 0));
  }

  /** Takes what other processes have added to the file, and puts back what it has lost. */
  readFile(): void {
    if (this.#file === undefined) return;
    let saved: Control[] = [];
    try {
      const stats = statSync(this.#file, { throwIfNoEntry: false });
      const version = `${stats?.ino} ${stats?.size}`;
      if (version === this.#fileVersion) return;
      this.#fileVersion = version;
      if (stats) saved = readFileSync(this.#file, 'utf8').split('\n').flatMap(parseControl);
      this.isKnown ||= stats !== undefined;
    } catch {
      // The store's copy is left.
      return;
    }
    this.#merge(saved);
    const lost = this.aheadOf(saved.sort((one, other) => one.revision - other.revision));
    if (lost.length > 0) this.#append(lost);
  }

  /** The listener is given the sessions that were newly killed. */
  onChange(listener: (killed: readonly string[]) => void): void {
    this.#listeners.push(listener);
  }

  #merge(controls: readonly Control[]): Control[] {
    const later = controls.filter((control) => {
      const { name, value, revision } = control;
      const old = this.#entries.get(name);
      if (old && old.revision >= revision) return false;
      this.#entries.set(name, control);
      this.#checksum += (revision % CHECKSUM_MODULUS) - ((old?.revision ?? 0) % CHECKSUM_MODULUS);
      if (name.startsWith('kill:')) this.#kills += Number(value !== null) - Number(Boolean(old?.value));
      if (name.startsWith('key:')) this.#setKey(name, parseObject(value ?? '') as IssuedKey | undefined);
      return true;
    });
    const killed = later.flatMap(({ name, value }) => (value && name.startsWith('kill:') ? name.slice(5) : []));
    if (later.length > 0) for (const listener of this.#listeners) listener(killed);
    return later;
  }

  #setKey(name: string, key: IssuedKey | undefined): void {
    this.#hashes.delete(this.#keys.get(name)?.hash ?? '');
    this.#keys.delete(name);
    if (!key) return;
    this.#keys.set(name, key);
    this.#hashes.set(key.hash, key);
  }

  #append(controls: readonly Control[]): boolean {
    if (this.#file === undefined) return false;
    try {
      mkdirSync(dirname(this.#file), { recursive: true, mode: PRIVATE_FOLDER });
      // Each starts a line, so that one cut short by a full disk spoils no other.
      appendFileSync(this.#file, controls.map((control) => `\n${JSON.stringify(control)}`).join(''), {
        mode: PRIVATE_FILE,
      });
      return true;
    } catch {
      return false;
    }
  }

  #value(name: string): string | undefined {
    return this.#entries.get(name)?.value ?? undefined;
  }

  #halt(client: string | null): Halt | undefined {
    const control = this.#entries.get(CONTROL.halt(client));
    return control?.value ? { client, reason: control.value, at: control.revision } : undefined;
  }
}

function parseControl(line: string): Control[] {
  const { name, value, revision } = parseObject(line) ?? {};
  const isWhole =
    typeof name === 'string' && typeof revision === 'number' && (value === null || typeof value === 'string');
  return isWhole ? [{ name, value, revision }] : [];
}
