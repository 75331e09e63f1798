import { within } from '../../base/deadline.ts';
import { printable } from '../../base/text.ts';
import type { Identities } from '../identities.ts';
import type { Identity } from '../identity.ts';
import { MAX_AFFERENTS, type Note, ROUTINE } from '../pacing/check-in.ts';
import { Outcome } from '../pacing/records.ts';
import { loadSdk } from '../transport/channel.ts';
import type { Label } from '../transport/identity-client.ts';
import type { ServerHealth } from '../transport/server-health.ts';
import type { NoVerdict, Verdict } from '../types.ts';
import type { Adapter, Measures, SessionOptions } from './types.ts';

const MAX_SUMMARY_LENGTH = 2_000;

export function adapterFor(
  identities: Identities,
  server: ServerHealth,
  name: string,
  onError: 'open' | 'closed',
): Adapter {
  const { clock, deadlineMs } = server;
  const label = labelOf(name);
  // A session that was never started starts at its first use. An ended one keeps its identity for late calls.
  const identityOf = (session: string): Identity =>
    identities.find(session) ?? identities.open(session, label, undefined);
  const askAbout = (session: string, mode: string, tool: string): Promise<Verdict | NoVerdict> =>
    identityOf(session).ask({ summary: `${mode}:${printable(tool)}`, complexity: ROUTINE });

  return {
    async startSession(session, options = {}) {
      const identity = identities.open(
        session,
        { ...labelOf(options.name || name), ...hostOf(options) },
        options.parent,
      );
      await openWithinDeadline(identity, server);
      return identity.uuid;
    },
    endSession: (session) => within(server.isDown ? 0 : deadlineMs, identities.end(session), clock),
    checkin: (session, summary, measures) => identityOf(session).ask({ ...noteOf(summary, measures), explicit: true }),
    async annotate(session, tool, result) {
      const answer = await askAbout(session, 'ambient', tool);
      if (answer.action === 'block') return `${blockMessage(answer)}\n\n${result}`;
      if (answer.action !== 'guide') return result;
      return `[UNITARES] Guidance: ${answer.reason ?? 'proceed with care'}\n\n${result}`;
    },
    async gate(session, tool) {
      const answer = await askAbout(session, 'gate', tool);
      if (answer.action === 'block') return { action: 'block', message: blockMessage(answer) };
      if (answer.action !== 'unavailable' || onError === 'open') return null;
      return { action: 'block', message: `[uhaa] No tool may run without a verdict. ${answer.reason}` };
    },
    report: (session, summary, measures) => identityOf(session).report(noteOf(summary, measures)),
    outcome: (session, tool, status) => identityOf(session).send(Outcome.ofTool(printable(tool), status)),
    close: (limitMs = 5_000) => identities.close(limitMs),
  };
}

export async function openWithinDeadline(identity: Identity, server: ServerHealth): Promise<void> {
  const opened = identity.open();
  if (server.isDown) return;
  await loadSdk().catch(() => {});
  await within(server.deadlineMs, opened, server.clock);
}

export function labelOf(name: string): Label {
  return { name: printable(name), modelType: printable(name).toLowerCase().replaceAll(' ', '-') };
}

/** Builds the label that UNITARES's reference adapter would send for this host. */
function hostOf({ model, platform }: SessionOptions): Partial<Label> {
  if (!model && !platform) return {};
  const modelType = printable(model || 'unknown-model');
  return {
    modelType,
    ...(model && { model: modelType }),
    ...(platform && { hint: `${printable(platform)}:${modelType}` }),
  };
}

/** Clamps the numbers, because the server refuses a whole check-in if one is out of range. */
function noteOf(summary: string, { complexity, confidence, afferents = {}, model }: Measures = {}): Note {
  const numbers = Object.entries(afferents).filter(([, value]) => Number.isFinite(value));
  return {
    summary: printable(summary.slice(0, MAX_SUMMARY_LENGTH + 1).replace(/[\t\n\r]/g, ' '), MAX_SUMMARY_LENGTH),
    complexity: fraction(complexity) ?? 0.2,
    confidence: fraction(confidence),
    model: model && printable(model),
    afferents: Object.fromEntries(numbers.slice(0, MAX_AFFERENTS).map(([key, value]) => [printable(key), value])),
  };
}

function fraction(value: number | undefined): number | undefined {
  return value !== undefined && Number.isFinite(value) ? Math.min(1, Math.max(0, value)) : undefined;
}

function blockMessage({ reason, identity, archived }: Verdict): string {
  if (archived) return `[UNITARES] This agent is blocked: identity ${identity} is archived. It needs a new session.`;
  return `[UNITARES] This agent is blocked${reason ? ` (${reason})` : ''}. An operator can resume identity ${identity}.`;
}
