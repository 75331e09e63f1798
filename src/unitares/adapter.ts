import type { UnitaresSettings } from '../config/settings.ts';
import { UserError } from '../errors.ts';
import { printable } from '../text.ts';
import type { Label } from './binding.ts';
import { loadSdk } from './channel.ts';
import { systemClock, within } from './clock.ts';
import { Identities, type Parent } from './identities.ts';
import type { Identity } from './identity.ts';
import type { ToolStatus } from './outcomes.ts';
import { MAX_AFFERENTS, type Note, ROUTINE } from './reports.ts';
import { Server } from './server.ts';
import type { GovernanceEvent, NoVerdict, Verdict } from './types.ts';

export interface AdapterOptions {
  /** The server's MCP endpoint, such as `http://127.0.0.1:8767/mcp/`. */
  readonly url: string;
  readonly bearer?: string | undefined;
  /** What sessions are called in UNITARES. */
  readonly name?: string | undefined;
  /** The longest that any method waits for the server. The default is 2,000. */
  readonly deadlineMs?: number | undefined;
  /** Whether `gate` lets a tool run when no verdict can be had. The default is `open`: it does. */
  readonly onError?: 'open' | 'closed' | undefined;
  readonly onEvent?: ((event: GovernanceEvent) => void) | undefined;
}

export interface SessionOptions {
  /** In place of the adapter's name. */
  readonly name?: string | undefined;
  readonly parent?: Parent | undefined;
}

export interface Measures {
  /** From 0 to 1. The default is 0.2. */
  readonly complexity?: number | undefined;
  /** From 0 to 1. */
  readonly confidence?: number | undefined;
  /** Up to 16 named counters. They are added up when reports are folded. */
  readonly afferents?: Readonly<Record<string, number>> | undefined;
}

/** UNITARES for an agent host. Each method takes the host's own id for the session, which is never sent. None rejects. */
export interface Adapter {
  /** Gives the session an identity and returns its UUID, or null if there is none yet. Safe to repeat. */
  startSession(session: string, options?: SessionOptions): Promise<string | null>;
  /** Releases the session's presence, once its reports are sent. A block outlives this. */
  endSession(session: string): Promise<void>;
  /** Explicit: sends the agent's own account of its work, and returns the verdict. */
  checkin(session: string, summary: string, measures?: Measures): Promise<Verdict | NoVerdict>;
  /** Ambient: returns the tool's result, after a line of guidance or warning if there is one. */
  annotate(session: string, tool: string, result: string): Promise<string>;
  /** Gated: returns the refusal for a tool that must not run, or null. */
  gate(session: string, tool: string): Promise<{ action: 'block'; message: string } | null>;
  /** Sends what the host observed, such as the end of a turn, in the background. */
  report(session: string, summary: string, measures?: Measures): void;
  /** Sends how a tool call ended, in the background. */
  outcome(session: string, tool: string, status: ToolStatus): void;
  /** Ends every session and sends what is pending, for at most the time given. */
  close(deadlineMs?: number): Promise<void>;
}

const MAX_SUMMARY_LENGTH = 2_000;

/**
 * ```ts
 * const adapter = createAdapter({ url: 'http://127.0.0.1:8767/mcp/', name: 'My Agent' });
 * const refusal = await adapter.gate('session-1', 'bash');
 * ```
 */
export function createAdapter(options: AdapterOptions): Adapter {
  const { url, bearer, name = 'uhaa-adapter', deadlineMs = 2_000, onError = 'open', onEvent = ignore } = options;
  if (!URL.canParse(url) || !/^https?:$/.test(new URL(url).protocol)) {
    throw new UserError('url must be the http or https address of UNITARES, such as http://127.0.0.1:8767/mcp/');
  }
  if (!(deadlineMs > 0 && deadlineMs <= 3_600_000)) {
    throw new UserError('deadlineMs must be a number of milliseconds above 0 and at most 3600000');
  }
  if (onError !== 'open' && onError !== 'closed') throw new UserError('onError must be "open" or "closed"');
  const settings: UnitaresSettings = { url, bearer, deadlineMs, onError, identity: 'session' };
  const server = new Server(settings, { info: ignore, warn: ignore }, onEvent, systemClock);
  return adapterFor(new Identities(server, labelOf(name)), server, name, onError);
}

export function adapterFor(identities: Identities, server: Server, name: string, onError: 'open' | 'closed'): Adapter {
  const { clock, deadlineMs } = server;
  const label = labelOf(name);
  // A session that was never started starts at its first use. One that has ended keeps its identity for stragglers.
  const identityOf = (session: string): Identity =>
    identities.find(session) ?? identities.open(session, label, undefined);
  const askAbout = (session: string, mode: string, tool: string): Promise<Verdict | NoVerdict> =>
    identityOf(session).ask({ summary: `${mode}:${printable(tool)}`, complexity: ROUTINE });

  return {
    async startSession(session, options = {}) {
      const identity = identities.open(session, options.name ? labelOf(options.name) : label, options.parent);
      await openWithinDeadline(identity, server);
      return identity.uuid;
    },
    endSession: (session) => within(clock, server.isDown ? 0 : deadlineMs, identities.end(session)),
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
    outcome: (session, tool, status) => identityOf(session).record({ tool: printable(tool), status, count: 1 }),
    close: (limitMs = 5_000) => identities.close(limitMs),
  };
}

export async function openWithinDeadline(identity: Identity, server: Server): Promise<void> {
  const opened = identity.open();
  if (server.isDown) return;
  await loadSdk().catch(ignore);
  await within(server.clock, server.deadlineMs, opened);
}

function labelOf(name: string): Label {
  return { name: printable(name), modelType: printable(name).toLowerCase().replaceAll(' ', '-') };
}

/** The server refuses a whole check-in over one number that is out of range, so none is sent. */
function noteOf(summary: string, { complexity, confidence, afferents = {} }: Measures = {}): Note {
  const numbers = Object.entries(afferents).filter(([, value]) => Number.isFinite(value));
  return {
    summary: printable(summary.slice(0, MAX_SUMMARY_LENGTH + 1).replace(/[\t\n\r]/g, ' '), MAX_SUMMARY_LENGTH),
    complexity: fraction(complexity) ?? 0.2,
    confidence: fraction(confidence),
    afferents: Object.fromEntries(numbers.slice(0, MAX_AFFERENTS).map(([key, value]) => [printable(key), value])),
  };
}

function fraction(value: number | undefined): number | undefined {
  return value !== undefined && Number.isFinite(value) ? Math.min(1, Math.max(0, value)) : undefined;
}

function blockMessage({ reason, identity }: Verdict): string {
  return `[UNITARES] This agent is blocked${reason ? ` (${reason})` : ''}. An operator can resume identity ${identity}.`;
}

function ignore(): void {}
