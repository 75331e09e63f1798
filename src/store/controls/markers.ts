import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile, unlessMissing } from '../../base/files.ts';
import { SQLITE_ID, type StoreSettings, storeId } from '../home.ts';
import { CONTROL, type Control, latestOf, parseControls, subjectOf } from './control.ts';

const STOPS_FOLDER = 'last-stops';

/**
 * Files in UHAA_HOME that remember whether keys are required and which emergency stops are in force, so that no outage
 * or restart lifts either. A marker can only refuse a request, and is never copied into a ledger.
 */
export class Markers {
  /** All stores share this file, so that keys stay required when the ledger is lost or the store is changed. */
  readonly #keysFile: string;
  /** Each store has its own file. Its stops apply only until that store has been read. */
  readonly #stopsFile: string;

  constructor(settings: StoreSettings) {
    this.#keysFile = join(settings.home, 'keys-required');
    this.#stopsFile = join(settings.home, STOPS_FOLDER, storeId(settings));
  }

  /** Includes this store's own marker, so that turning keys off in another store does not turn them off in this one. */
  get keys(): Control[] {
    return [...read(this.#keysFile), ...this.stops.filter(({ name }) => name === CONTROL.keysOn)];
  }

  get stops(): Control[] {
    return read(this.#stopsFile);
  }

  /** Only a later order to turn keys off removes the marker. */
  noteKeys(controls: readonly Control[]): void {
    const keys = latestOf(controls).get(CONTROL.keysOn);
    const [marked] = read(this.#keysFile);
    if (keys && keys.revision > (marked?.revision ?? 0)) write(this.#keysFile, keys.value ? [keys] : undefined);
  }

  noteStops(stored: readonly Control[]): void {
    const before = this.stops;
    const keys = latestOf([...before, ...stored]).get(CONTROL.keysOn);
    const stops = stored.filter((each) => (subjectOf(each, 'halt') ?? subjectOf(each, 'block')) !== undefined);
    const standing = [...(keys ? [keys] : []), ...stops].filter(({ value }) => value);
    if (!existsSync(this.#stopsFile) || linesOf(standing) !== linesOf(before)) write(this.#stopsFile, standing);
  }
}

export function hasUsedPostgres(home: string): boolean {
  const folder = join(home, STOPS_FOLDER);
  return existsSync(folder) && readdirSync(folder).some((name) => !name.startsWith(SQLITE_ID));
}

function read(file: string): Control[] {
  return parseControls(unlessMissing(() => readFileSync(file, 'utf8')) ?? '');
}

/** With no list, the file is removed. */
function write(file: string, controls: readonly Control[] | undefined): void {
  try {
    if (controls) replaceFile(file, linesOf(controls), { flush: controls.length > 0 });
    else rmSync(file, { force: true });
  } catch {
    // A home that cannot be written has no markers, and the ledger still has its controls.
  }
}

function linesOf(controls: readonly Control[]): string {
  return controls.map((control) => `${JSON.stringify(control)}\n`).join('');
}
