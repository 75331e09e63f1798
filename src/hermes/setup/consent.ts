import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode, UserError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { parseObject } from '../../base/json.ts';
import { EVENT, isOwn } from './entry.ts';
import { readText } from './hermes-files.ts';

const LOCK_WAIT_MS = 10_000;

/** Node has no `flock`. Each of these takes the lock, prints a line, and holds the lock until its stdin closes. */
const LOCKERS: readonly ((lock: string) => [string, string[]])[] = [
  (lock) => ['flock', [lock, '/bin/sh', '-c', 'echo; read line']],
  (lock) => ['perl', ['-e', 'open(F, ">>", $ARGV[0]) && flock(F, 2) or exit 1; $| = 1; print "\\n"; <STDIN>', lock]],
];

export function consentFileIn(hermesHome: string): string {
  return join(hermesHome, 'shell-hooks-allowlist.json');
}

export function readConsents(file: string): { readonly approvals: readonly unknown[] } {
  const consents = parseObject(readText(file).trim() || '{}');
  const approvals = consents?.approvals ?? [];
  if (!consents || !Array.isArray(approvals)) {
    throw new UserError(`${file} is not JSON with a list of "approvals"; mend it, or delete it and approve again`);
  }
  return { ...consents, approvals };
}

export function isConsentTo(command: string | undefined, approval: unknown): boolean {
  return isOwn(approval) && approval.event === EVENT && approval.command === command;
}

/** Leaves consent for this command of ours and no other, or for none. Tells whether that changed anything. */
export async function setConsent(file: string, command: string | undefined): Promise<boolean> {
  const own = readConsents(file).approvals.filter(isOwn);
  if (own.length === (command ? 1 : 0) && own.every((approval) => isConsentTo(command, approval))) return false;
  const release = await takeLock(`${file}.lock`);
  try {
    const consents = readConsents(file);
    const approvals = consents.approvals.filter((approval) => !isOwn(approval));
    if (command) {
      approvals.push({ approved_at: new Date().toISOString(), command, event: EVENT, script_mtime_at_approval: null });
    }
    replaceFile(file, JSON.stringify({ ...consents, approvals }, null, 2));
  } finally {
    release();
  }
  return true;
}

/** The lock that Hermes holds while it edits the file. A machine with no program to take it does without. */
async function takeLock(lock: string): Promise<() => void> {
  mkdirSync(dirname(lock), { recursive: true, mode: 0o700 });
  for (const locker of LOCKERS) {
    const holder = spawn(...locker(lock), { stdio: ['pipe', 'pipe', 'ignore'] });
    const signal = AbortSignal.timeout(LOCK_WAIT_MS);
    try {
      const [first] = await Promise.race([once(holder.stdout, 'data', { signal }), once(holder, 'exit', { signal })]);
      if (Buffer.isBuffer(first)) return () => holder.stdin.destroy();
    } catch (error) {
      if (errorCode(error) !== 'ABORT_ERR') continue;
      holder.kill();
      throw new UserError(`another program holds ${lock}; let Hermes finish, and try again`);
    }
  }
  return () => {};
}
