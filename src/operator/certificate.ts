import { randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode } from '../errors.ts';
import type { Decision, Evidence } from '../policy/decision.ts';
import { PRIVATE_FILE, PRIVATE_FOLDER } from '../store/home.ts';
import type { Store } from '../store/store.ts';
import type { SessionRecord, Stop } from '../store/types.ts';
import { printable } from '../text.ts';
import { formatCost, formatCount, formatElapsed, formatTokens } from './figures.ts';

/** How many of a session's latest receipts a certificate is made from. */
export const CERTIFICATE_RECEIPTS = 50;
const MAX_SAVED = 10_000;
const SYMPTOMS_SHOWN = 10;
const FILE_NAME = /^(\d{4}-\d\d-\d\d)T(\d\d)(\d\d)(\d\d\.\d{3})Z-\w+\.json$/;

/** Why a session was stopped, what it had done by then, and how to let it go on. */
export interface Certificate {
  readonly session: Pick<SessionRecord, 'id' | 'name' | 'agent' | 'client' | 'parent' | 'model' | 'startedAt'>;
  readonly stoppedAt: number;
  /** `by` is null once the stop's receipt is no longer among those given. */
  readonly cause: Pick<Stop, 'code' | 'reason'> & { readonly by: Decision['by'] | null };
  readonly evidence: Evidence;
  /** What led up to the stop, oldest first. */
  readonly symptoms: readonly Pick<Decision, 'at' | 'rule' | 'effect' | 'reason'>[];
  readonly totals: SessionRecord['totals'] & { readonly activeMs: number };
  /** The command that lifts the stop. */
  readonly resume: string;
}

/** Undefined for a session that is not stopped. */
export function certificateOf(session: SessionRecord, decisions: readonly Decision[]): Certificate | undefined {
  const { id, name, agent, client, parent, model, startedAt, stop } = session;
  if (!stop) return undefined;
  const before = decisions.filter(({ at, effect }) => at <= stop.at && effect !== 'routed').sort((a, b) => a.at - b.at);
  const receipt = before.findLast(({ effect, rule }) => effect === 'stopped' && rule === stop.code);
  return {
    session: { id, name, agent, client, parent, model, startedAt },
    stoppedAt: stop.at,
    cause: { code: stop.code, reason: stop.reason, by: receipt?.by ?? null },
    evidence: stop.evidence,
    symptoms: before.map(({ at, rule, effect, reason }) => ({ at, rule, effect, reason })),
    totals: { ...session.totals, activeMs: session.activeMs },
    resume: `uhaa resume ${stop.evidence.ancestor ?? id}`,
  };
}

/** The certificate of a session's standing stop, however many refusals have followed it. */
export async function certificateFor(store: Store, session: SessionRecord): Promise<Certificate | undefined> {
  if (!session.stop) return undefined;
  const page = { session: session.id, limit: CERTIFICATE_RECEIPTS, until: session.stop.at };
  return certificateOf(session, await store.decisionPage(page));
}

/** Plain lines, safe for a terminal or a log. */
export function renderCertificate(certificate: Certificate): string {
  const { session, cause, totals } = certificate;
  const labels = [session.name, session.agent, session.client, session.model].filter(Boolean).join(', ');
  const symptoms = certificate.symptoms.slice(-SYMPTOMS_SHOWN);
  const sections: Record<string, readonly string[]> = {
    Session: [`${session.id}${labels && ` (${labels})`}`],
    Stopped: [`${utc(certificate.stoppedAt)}${cause.by ? ` by ${cause.by}` : ''}`],
    Cause: [`${cause.code}: ${cause.reason}`],
    Evidence: Object.entries(certificate.evidence).map(([key, value]) => `${key}: ${[value].flat().join(', ')}`),
    Symptoms: symptoms.map(({ at, rule, effect }) => `${utc(at)}  ${rule}, ${effect.replace('_', ' ')}`),
    Totals: [
      `${formatCount(totals.requests, 'request')}, ${formatTokens(totals)} tokens, ${formatCost(totals)}, ${formatElapsed(totals.activeMs)} active`,
    ],
    Resume: [certificate.resume],
  };
  const lines = Object.entries(sections).flatMap(([title, texts]) =>
    texts.map((text, index) => `  ${(index === 0 ? title : '').padEnd(10)}${printable(text, 600)}`),
  );
  return ['Death certificate', ...lines].join('\n');
}

/** Saves it as JSON, whole or not at all, and returns the file's path. */
export async function saveCertificate(home: string, certificate: Certificate): Promise<string> {
  const folder = folderIn(home);
  const stamp = new Date(certificate.stoppedAt).toISOString().replaceAll(':', '');
  const file = join(folder, `${stamp}-${certificate.session.id.replace(/\W/g, '_')}.json`);
  const draft = `${file}.${randomUUID()}.tmp`;
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER });
  try {
    await writeFile(draft, `${JSON.stringify(certificate, null, 2)}\n`, { mode: PRIVATE_FILE });
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
  return file;
}

/** Deletes the certificates of stops before a time, and all but the newest ten thousand. Other files stay. */
export async function pruneCertificates(home: string, before: number): Promise<void> {
  const folder = folderIn(home);
  const names = await readdir(folder).catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  });
  const saved = names.filter((name) => FILE_NAME.test(name)).sort();
  for (const [index, name] of saved.entries()) {
    const stoppedAt = Date.parse(name.replace(FILE_NAME, '$1T$2:$3:$4Z'));
    if (stoppedAt >= before && saved.length - index <= MAX_SAVED) return;
    await rm(join(folder, name), { force: true });
  }
}

function folderIn(home: string): string {
  return join(home, 'certificates');
}

function utc(at: number): string {
  return `${new Date(at).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}
