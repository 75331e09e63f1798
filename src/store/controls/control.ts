import { parseObject } from '../../base/json.ts';
import type { Caps } from '../../config/settings.ts';
import type { PresetName } from '../../policy/policy.ts';

/**
 * A setting that an operator's command changes, such as one issued key or one emergency stop. A new revision of a
 * control is called an order.
 */
export interface Control {
  readonly name: string;
  /** Null once the key is revoked or the stop is lifted. */
  readonly value: string | null;
  /** The time of the change, or the previous revision plus one. A higher revision replaces a lower one. */
  readonly revision: number;
}

/** The names of the controls. */
export const CONTROL = {
  keysOn: 'keys',
  /** Its value is an `IssuedKey`, as JSON. */
  key: (name: string) => `key:${name.toLowerCase()}`,
  /** An emergency stop of one client, or of all. Its value is the reason. */
  halt: (client: string | null) => `halt:${client ?? ''}`,
  /** Its value is a `KeptBlock`, as JSON. */
  block: (identity: string) => `block:${identity}`,
  /** A kill is a control only in the outbox, because the ledger stores it with its session. Its value is the reason. */
  kill: (session: string) => `kill:${session}`,
};

export interface IssuedKey extends Caps {
  readonly name: string;
  /** The key's SHA-256. A fast hash is enough, because the key is long and random. */
  readonly hash: string;
  readonly policy: PresetName | null;
  /** Missing from a key that was issued before there were caps for each person. */
  readonly perUser?: Caps;
  readonly createdAt: number;
}

/** A block by UNITARES. It is kept because a restarted proxy has a new identity, which the server would not block. */
export interface KeptBlock {
  readonly identity: string;
  readonly reason: string;
  /** The session that had the identity, or null if the whole proxy had it. */
  readonly session: string | null;
}

/** A kill that waits in the outbox names its session as it was typed: by name, by id, or by this much of the id. */
export const SHORTEST_PREFIX = 4;

export function isNamedBy(reference: string, { id, name }: { id: string; name: string | null }): boolean {
  return name === reference || (reference.length >= SHORTEST_PREFIX && id.startsWith(reference.toLowerCase()));
}

/** For `halt:ann` and the kind `halt`, this is `ann`. It is undefined for a control of another kind. */
export function subjectOf({ name }: Control, kind: 'key' | 'halt' | 'block' | 'kill'): string | undefined {
  return name.startsWith(`${kind}:`) ? name.slice(kind.length + 1) : undefined;
}

/** The latest revision of each control, by name. */
export function latestOf(controls: readonly Control[]): Map<string, Control> {
  const oldestFirst = controls.toSorted((one, other) => one.revision - other.revision);
  return new Map(oldestFirst.map((control) => [control.name, control]));
}

/** Reads one control from each line, and skips a line that a full disk cut short. */
export function parseControls(text: string): Control[] {
  return text.split('\n').flatMap((line) => {
    const { name, value, revision } = parseObject(line) ?? {};
    const isWhole =
      typeof name === 'string' && typeof revision === 'number' && (value === null || typeof value === 'string');
    return isWhole ? [{ name, value, revision }] : [];
  });
}
