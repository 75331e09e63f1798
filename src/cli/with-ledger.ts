import { type Command, Option } from 'commander';
import { within } from '../base/deadline.ts';
import { describeError, UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { loadSettings } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { homeFolder, locateConfig } from '../config/sources.ts';
import { type Certificate, renderCertificate } from '../operator/certificate.ts';
import { type Enacted, type OrderContext, readControls } from '../operator/controls.ts';
import { ruleLabel } from '../operator/decision-words.ts';
import { formatCount } from '../operator/figures.ts';
import type { OrderOutcome } from '../operator/orders.ts';
import { blockInWords, haltInWords } from '../operator/standing.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { Controls } from '../store/controls/controls.ts';
import { hasUsedPostgres } from '../store/controls/markers.ts';
import { SQLITE_ID } from '../store/home.ts';
import { openStore, type StoreUser } from '../store/open.ts';
import { fleetTree } from '../store/sql/read-fleet.ts';
import { faultOf, StoreError } from '../store/sql/sql.ts';
import type { Store } from '../store/store.ts';
import { readSettings, settingSources } from './shared.ts';
import { paint, printNote, wrap } from './terminal.ts';

/**
 * How long a command waits to store the outbox's changes. If the ledger is locked, the command goes on and reads it.
 */
const DELIVERY_MS = 1000;

export const SESSION_HELP = "the session's id, a unique start of it, or its name";

/** Runs a command's work on the store that its settings name. */
export async function withLedger<Result>(command: Command, work: (store: Store) => Promise<Result>): Promise<Result> {
  const store = await openStore(await readSettings(command));
  try {
    await currentControls(store);
    return await work(store);
  } finally {
    await store.close();
  }
}

/**
 * Runs a command that changes keys or stops. If the ledger cannot be used, `work` gets the error in place of a store.
 */
export async function withOrderContext<Result>(
  settings: Settings,
  work: (context: OrderContext) => Promise<Result>,
  user: StoreUser = 'proxy',
): Promise<Result> {
  let store: Store | undefined;
  try {
    store = await openStore(settings, user);
    return await work({ store, controls: await currentControls(store) });
  } catch (error) {
    if (!(error instanceof StoreError) || error.fault === 'absent') throw error;
    return await work({ controls: new Controls(settings), store: error });
  } finally {
    await store?.close();
  }
}

/**
 * Reads the controls. It first tries to store the changes that wait in the outbox, so that the command sees their
 * result.
 */
async function currentControls(store: Store): Promise<Controls> {
  const controls = await readControls(store);
  await within(
    DELIVERY_MS,
    controls.deliver(store).catch(() => {}),
  );
  return controls;
}

export function noteUnstored({ unstored }: Enacted): void {
  if (!unstored) return;
  const reach =
    'Proxies that use this UHAA_HOME apply the change now, and store it when they can. Other proxies get it only then.';
  process.stderr.write(`${printable(unstored, 2000)} ${reach}\n`);
}

export function haltLines(halts: readonly Halt[]): string[] {
  return halts.map((halt) => paint(printable(haltInWords(halt), 2000), 'red'));
}

/** The client that `--client` names, null for `--all`, and undefined for a session. */
export function scopeOf(
  id: string | undefined,
  { all, client }: { all?: true; client?: string },
): string | null | undefined {
  if ([id, all, client].filter((given) => given !== undefined).length === 1) return all ? null : client;
  throw new UsageError("give exactly one of a session's id, --all and --client NAME");
}

/** Prints a note if there is no ledger yet, which is not a failure for a report. Throws any other error again. */
export function excuseAbsence(error: unknown): void {
  if (faultOf(error) !== 'absent') throw error;
  printNote(describeError(error));
}

/** Such as `k3f9a2c71b0e (nightly) and its 2 sub-agents`. */
export function describeFamily({ session, descendants }: OrderOutcome): string {
  const name = session.name === null ? '' : ` (${printable(session.name, 40)})`;
  return `${session.id}${name}${descendants.length > 0 ? ` and its ${formatCount(descendants.length, 'sub-agent')}` : ''}`;
}

/** After a resume or a grant, prints any stop or block that still keeps the session from going on. */
export async function noteStandingStops(store: Store, { session }: OrderOutcome): Promise<void> {
  const halt = (await readControls(store)).haltOn(session.client);
  if (halt) printNote(haltInWords(halt));
  for (const { session: member } of await fleetTree(store, [session.id])) {
    if (member.block) printNote(blockInWords(member.block));
    if (!member.stop) continue;
    const who = member.id === session.id ? 'It' : `Its ancestor ${member.id}`;
    process.stderr.write(
      `${who} is still stopped (${ruleLabel(member.stop.code)}). \`uhaa resume ${member.id}\` lifts that.\n`,
    );
  }
}

export function certificateLines(certificate: Certificate): string[] {
  return renderCertificate(certificate)
    .split('\n')
    .flatMap((line) => wrap(line, 12));
}

export function storeOption(): Option {
  return new Option('--store <url>', `the ledger to use, whatever the file says: a postgres:// URL, or ${SQLITE_ID}`);
}

/**
 * Loads the settings even if the file or a variable is invalid. A running proxy keeps serving then, so an operator must
 * still be able to stop it or revoke a key.
 */
export async function settingsDespiteFaults(command: Command): Promise<Settings> {
  const { store } = command.opts<{ store?: string }>();
  const given = settingSources(command);
  const { file, namedBy } = locateConfig(given);
  const home = homeFolder(given.env);
  const sources = { env: { UHAA_HOME: home }, flags: { config: namedBy && file }, keys: 'none' } as const;
  const withoutFile = (): Promise<Settings> =>
    loadSettings({ ...sources, flags: {}, config: { store: store === SQLITE_ID ? undefined : store } });
  const settings = await readSettings(command).catch(async (error: unknown) => {
    const problem = printable(describeError(error), 2000);
    const fromFile = await loadSettings(sources).catch(() => undefined);
    const isUnsure = !fromFile && store === undefined;
    if (isUnsure && (namedBy || hasUsedPostgres(home)))
      throw new UsageError(`${problem}\nNothing was changed. Name the ledger: --store postgres://… or --store sqlite`);
    process.stderr.write(`Going on despite ${problem}\n`);
    if (isUnsure)
      process.stderr.write(`The change goes to the SQLite ledger. If you use PostgreSQL, add --store URL.\n`);
    return fromFile ?? withoutFile();
  });
  return store === undefined ? settings : { ...settings, store: (await withoutFile()).store };
}
