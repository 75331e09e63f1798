import { readFile } from 'node:fs/promises';
import type { Command } from 'commander';
import { describeError, UsageError } from '../base/errors.ts';
import { asList, asObject, asString, type Json } from '../base/json.ts';
import { printable } from '../base/text.ts';
import { readConfigFile } from '../config/file.ts';
import { loadSettings } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { homeFolder, locateConfig } from '../config/sources.ts';
import { type Certificate, renderCertificate } from '../operator/certificate.ts';
import { type Desk, deskAt, type Enacted } from '../operator/controls.ts';
import { formatCount } from '../operator/figures.ts';
import type { OrderOutcome } from '../operator/orders.ts';
import { blockInWords, haltInWords } from '../operator/standing.ts';
import type { Halt } from '../policy/rules/rule.ts';
import { Controls, controlFile } from '../store/controls.ts';
import { openStore, type StoreUser } from '../store/open.ts';
import { fleetTree } from '../store/sql/read-fleet.ts';
import { faultOf, StoreError } from '../store/sql/sql.ts';
import type { Store } from '../store/store.ts';
import { readSettings, settingSources } from './shared.ts';
import { paint, printNote, wrap } from './terminal.ts';

/** A key's whole value. The key, its indent or its colon may be the very thing that is mistyped. */
const STORE_LINE = /(?:^[ \t]*\w+[\s=]+|\w["' ]?:\s*)["']?(postgres(?:ql)?:\/\/[^\s"']*[^\s"',}])/m;

export const SESSION_HELP = "the session's id, a unique start of it, or its name";

/** Runs a command's work on the store that its settings name. */
export async function withLedger<Result>(command: Command, work: (store: Store) => Promise<Result>): Promise<Result> {
  const store = await openStore(await readSettings(command));
  try {
    return await work(store);
  } finally {
    await store.close();
  }
}

/** For an order about the controls. It may be given before there is a ledger, or while that cannot be had. */
export async function atDesk<Result>(
  settings: Settings,
  work: (desk: Desk) => Promise<Result>,
  user: StoreUser = 'proxy',
): Promise<Result> {
  let store: Store | undefined;
  try {
    store = await openStore(settings, user);
    return await work(await deskAt(store));
  } catch (error) {
    if (!(error instanceof StoreError) || error.fault === 'absent') throw error;
    return await work({ controls: new Controls(controlFile(settings)), store: error });
  } finally {
    await store?.close();
  }
}

export function noteUnstored({ unstored }: Enacted): void {
  if (!unstored) return;
  const reach = 'The order holds for proxies on this UHAA_HOME, which store it when they can. Others get it only then.';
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
  throw new UsageError("give one of a session's id, --all and --client NAME");
}

/** For a report, having no ledger yet is no failure. Says so, and throws any other error again. */
export function excuseAbsence(error: unknown): void {
  if (faultOf(error) !== 'absent') throw error;
  printNote(describeError(error));
}

/** Such as `k3f9a2c71b0e (nightly) and its 2 sub-agents`. */
export function describeFamily({ session, descendants }: OrderOutcome): string {
  const name = session.name === null ? '' : ` (${printable(session.name, 40)})`;
  return `${session.id}${name}${descendants.length > 0 ? ` and its ${formatCount(descendants.length, 'sub-agent')}` : ''}`;
}

/** An order that was meant to let a session go on may not be enough. */
export async function noteStandingStops(store: Store, { session }: OrderOutcome): Promise<void> {
  const halt = (await deskAt(store)).controls.haltOn(session.client);
  if (halt) printNote(haltInWords(halt));
  for (const { session: member } of await fleetTree(store, [session.id])) {
    if (member.block) printNote(blockInWords(member.block));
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

/** A proxy serves on while its file is broken or this shell has a bad variable, and access can still be taken away. */
export function settingsDespiteFaults(command: Command): Promise<Settings> {
  return readSettings(command).catch(async (error: unknown) => {
    const given = settingSources(command);
    const { file, namedBy } = locateConfig(given);
    const sources = {
      env: { UHAA_HOME: homeFolder(given.env) },
      flags: { config: namedBy && file },
      keys: 'none',
    } as const;
    const settings = await loadSettings(sources).catch(async () => {
      const text = await readFile(file, 'utf8').catch(() => Promise.reject(error));
      return loadSettings({ ...sources, config: await salvaged(file, text) });
    });
    process.stderr.write(`Going on despite ${printable(describeError(error), 2000)}\n`);
    return settings;
  });
}

/** The store and the clients' names, from a broken file. */
async function salvaged(file: string, text: string): Promise<Json> {
  const parsed = asObject((await readConfigFile(file).catch(() => undefined))?.value);
  const uncommented = text.replaceAll('\0', '').replace(/(?:^|\s)#.*/g, '');
  const store = asString(parsed.store) || STORE_LINE.exec(uncommented)?.[1];
  const names = new Set(asList(parsed.clients).flatMap((client) => asString(asObject(client).name) || []));
  return { store, clients: [...names].map((name) => ({ name, key_env: 'UHAA_NO_KEY' })) };
}
