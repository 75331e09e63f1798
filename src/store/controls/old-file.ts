// Version 0.1 kept a second copy of the controls in `controls*.jsonl`. This imports that file, once.
import { hash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../../base/files.ts';
import type { StoreSettings } from '../home.ts';
import { CONTROL, type Control, latestOf, parseControls, subjectOf } from './control.ts';
import type { Outbox } from './outbox.ts';

function oldFile({ home, store }: StoreSettings): string {
  if (store === undefined) return join(home, 'controls.jsonl');
  const database = store.replace(/^.*(?:@|:\/\/)|[?&](?:password|ssl\w+)=[^&]*/g, '');
  return join(home, `controls-${hash('sha256', database).slice(0, 12)}.jsonl`);
}

function controlsIn(file: string): Control[] {
  const text = unlessMissing(() => readFileSync(file, 'utf8')) ?? '';
  return [...latestOf(parseControls(text)).values()].filter((control) => !control.name.startsWith('reply:'));
}

/**
 * The old controls that apply before the store is read: this store's emergency stops, and keys being on in any store.
 */
export function oldRestrictions(settings: StoreSettings): Control[] {
  const files = unlessMissing(() => readdirSync(settings.home)) ?? [];
  const all = files
    .filter((name) => /^controls.*\.jsonl$/.test(name))
    .flatMap((name) => controlsIn(join(settings.home, name)));
  return [
    ...all.filter(({ name, value }) => name === CONTROL.keysOn && value !== null),
    ...controlsIn(oldFile(settings)).filter((control) => subjectOf(control, 'halt') !== undefined),
  ];
}

/** Moves the file's orders to the outbox, unless they were given for another store. */
export function importOldFile(settings: StoreSettings, stored: readonly Control[], outbox: Outbox): void {
  const file = oldFile(settings);
  if (!existsSync(file)) return;
  const revisions = new Map(stored.map(({ name, revision }) => [name, revision]));
  const missing = controlsIn(file).filter(({ name, revision }) => revision > (revisions.get(name) ?? 0));
  // All users of one PostgreSQL database shared a file. An order that lets something in was always stored before it
  // was written there, so one that this store lacks shows that the file has another store's orders.
  if (settings.store !== undefined && missing.some(letsSomethingIn)) {
    const revocations = missing.filter((order) => isOfKey(order) && order.value === null && revisions.has(order.name));
    for (const order of revocations) outbox.add(order);
    return;
  }
  // Another process may be importing it at the same time. An order that is stored twice changes nothing.
  if (missing.every((order) => outbox.add(order))) unlessMissing(() => renameSync(file, `${file}.imported`));
}

function isOfKey(control: Control): boolean {
  return subjectOf(control, 'key') !== undefined;
}

/** A resumed kill is not counted, since no ledger keeps kills as controls any more. */
function letsSomethingIn(control: Control): boolean {
  return isOfKey(control) ? control.value !== null : control.value === null && subjectOf(control, 'kill') === undefined;
}
