import { statSync } from 'node:fs';
import { describeError } from '../base/errors.ts';
import { createOnce } from '../base/files.ts';
import { SqliteDatabase } from './drivers/sqlite.ts';
import { ledgerFile, type StoreSettings } from './home.ts';
import { assertKnownFormat, migrate } from './sql/schema.ts';
import { type Database, StoreError } from './sql/sql.ts';
import { Store } from './store.ts';

/**
 * A proxy creates the ledger if there is none, and has a short query timeout. A command never creates it, and has a
 * long one.
 */
export type StoreUser = 'proxy' | 'command';

/** Rejects with a StoreError, whose fault is `absent` where a command finds no ledger. */
export async function openStore(settings: StoreSettings, user: StoreUser = 'command'): Promise<Store> {
  const db = await connect(settings, user);
  try {
    const version = await db.inspect();
    assertKnownFormat(db, version);
    if (version === 0 && user === 'command') throw absent(db.place);
    await db.adopt?.(user === 'command');
    await migrate(db, version);
    return new Store(db, settings);
  } catch (error) {
    await db.close();
    throw error;
  }
}

async function connect({ home, store }: StoreSettings, user: StoreUser): Promise<Database> {
  if (store !== undefined) {
    const { connectPostgres } = await import('./drivers/postgres.ts');
    return connectPostgres(store, user === 'proxy' ? 10_000 : 60_000);
  }
  const file = ledgerFile(home);
  try {
    if (statSync(file, { throwIfNoEntry: false })) return new SqliteDatabase(file);
    if (user === 'proxy') {
      // SQLite would make the file readable by all. Its -wal and -shm files take this one's mode.
      createOnce(file, '');
      return new SqliteDatabase(file);
    }
  } catch (error) {
    const fix = 'Set UHAA_HOME to a folder that you can write to.';
    throw new StoreError('unreachable', `The ledger ${file} cannot be opened (${describeError(error)}). ${fix}`);
  }
  throw absent(file);
}

function absent(place: string): StoreError {
  return new StoreError(
    'absent',
    `There is no ledger at ${place} yet. Start uhaa-proxy and send a request through it.`,
  );
}
