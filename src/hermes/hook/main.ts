// The build bundles this file and the guard into one CommonJS script, which starts faster than an ES module.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { hermesHomeOf, hookFolder } from '../paths.ts';
import { runHook } from './run.ts';
import { freshSnapshot } from './snapshot.ts';

/** The fast path of `uhaa hook hermes run`. Returns false, without reading stdin, if the hook is not installed. */
export async function runIfInstalled(): Promise<boolean> {
  const uhaaHome = resolve(process.env.UHAA_HOME || join(homedir(), '.uhaa'));
  const snapshot = await freshSnapshot(hookFolder(uhaaHome, hermesHomeOf(process.env)));
  if (snapshot) await runHook(snapshot, uhaaHome, snapshot.origin.failClosed);
  return snapshot !== undefined;
}

if (require.main === module) {
  // This is a command-line flag so that it still applies when the snapshot cannot be read.
  const failClosed = process.argv.includes('--fail-closed');
  void freshSnapshot(__dirname).then((snapshot) =>
    runHook(snapshot, snapshot?.origin.uhaaHome ?? resolve(__dirname, '../..'), failClosed),
  );
}
