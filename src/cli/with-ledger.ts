import type { Command } from 'commander';
import { describeError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import type { Settings } from '../config/settings.ts';
import { type Certificate, renderCertificate } from '../operator/certificate.ts';
import { formatCount } from '../operator/figures.ts';
import type { OrderOutcome } from '../operator/orders.ts';
import { blockInWords } from '../operator/standing.ts';
import { sessionView } from '../operator/views.ts';
import { openStore } from '../store/open.ts';
import { fleetTree } from '../store/sql/read-fleet.ts';
import { faultOf } from '../store/sql/sql.ts';
import type { Store } from '../store/store.ts';
import { printJson, readSettings } from './shared.ts';
import { wrap } from './terminal.ts';

export const SESSION_HELP = "the session's id, a unique start of it, or its name";

/** Runs a command's work on the store that its settings name. */
export async function withLedger<Result>(
  command: Command,
  work: (store: Store, settings: Settings) => Promise<Result>,
): Promise<Result> {
  const settings = await readSettings(command);
  const store = await openStore(settings);
  try {
    return await work(store, settings);
  } finally {
    await store.close();
  }
}

/** For a report, having no ledger yet is no failure. Says so, and throws any other error again. */
export function excuseAbsence(error: unknown): void {
  if (faultOf(error) !== 'absent') throw error;
  process.stderr.write(`${printable(describeError(error), 2000)}\n`);
}

/** Such as `k3f9a2c71b0e (nightly) and its 2 sub-agents`. */
export function describeFamily({ session, descendants }: OrderOutcome): string {
  const name = session.name === null ? '' : ` (${printable(session.name, 40)})`;
  return `${session.id}${name}${descendants.length > 0 ? ` and its ${formatCount(descendants.length, 'sub-agent')}` : ''}`;
}

export function printOutcomeJson({ session, descendants }: OrderOutcome, more: object = {}): void {
  printJson({ session: sessionView(session), descendants, ...more });
}

/** An order that was meant to let a session go on may not be enough. */
export async function noteStandingStops(store: Store, { session }: OrderOutcome): Promise<void> {
  for (const { session: member } of await fleetTree(store, [session.id])) {
    if (member.block) process.stderr.write(`${printable(blockInWords(member.block), 2000)}\n`);
    if (!member.stop) continue;
    const who = member.id === session.id ? 'It' : `Its ancestor ${member.id}`;
    process.stderr.write(`${who} is still stopped (${member.stop.code}). \`uhaa resume ${member.id}\` lifts that.\n`);
  }
}

export function certificateLines(certificate: Certificate): string[] {
  return renderCertificate(certificate)
    .split('\n')
    .flatMap((line) => wrap(line, 12));
}
