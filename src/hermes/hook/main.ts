// The build bundles this file, with the guard, into one CommonJS script, which starts sooner than any module does.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { hermesHomeOf, hookFolder } from '../paths.ts';
import { runHook } from './run.ts';
import { freshSnapshot } from './snapshot.ts';

/** The short cut that `bin/uhaa.js` takes for `uhaa hook hermes run`. False, with stdin unread, if there is no hook. */
export async function runIfInstalled(): Promise<boolean> {
  const uhaaHome = resolve(process.env.UHAA_HOME || join(homedir(), '.uhaa'));
  const snapshot = await freshSnapshot(hookFolder(uhaaHome, hermesHomeOf(process.env)));
  if (snapshot) await runHook(snapshot, uhaaHome, snapshot.origin.failClosed);
  return snapshot !== undefined;
}

if (require.main === module) {
  // The choice is on the command line so that it holds when the snapshot cannot be read.
  const failClosed = process.argv.includes('--fail-closed');
  void freshSnapshot(__dirname).then((snapshot) =>
    runHook(snapshot, snapshot?.origin.uhaaHome ?? resolve(__dirname, '../..'), failClosed),
  );
}
