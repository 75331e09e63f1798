import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { parseObject } from '../../base/json.ts';
import type { Services } from '../../governor/services.ts';
import type { SessionIdentity } from '../../governor/sessions/session.ts';
import type { Adapter, Parent } from '../../unitares/adapter/types.ts';
import type { HermesEvent } from './event.ts';

const AGENT_NAME = 'Hermes Agent';
/** An idle session is ended after this long, because Hermes sends no end event after a crash or a cron job. */
export const IDLE_MS = 30 * 60_000;
const MOST_SESSIONS = 1000;

/** A Hermes session, in one Hermes process, that has an open UNITARES identity. */
interface OpenIdentity extends Pick<HermesEvent, 'process' | 'session_id' | 'conversation' | 'model' | 'platform'> {
  readonly idle: NodeJS.Timeout;
  isRemembered: boolean;
}

/** Gives each Hermes session its UNITARES identity, under the id of its session in the ledger. */
export class Presence {
  readonly #services: Services;
  readonly #adapter: Adapter;
  readonly #file: string;
  readonly #identities = new Map<string, OpenIdentity>();

  constructor(services: Services, adapter: Adapter) {
    this.#services = services;
    this.#adapter = adapter;
    this.#file = join(services.settings.home, 'hermes', 'identities.json');
  }

  /** Makes sure that the session has an identity. It waits for UNITARES only if an old one must be released first. */
  async ensureIdentity(session: SessionIdentity, event: HermesEvent): Promise<void> {
    if (event.conversation === '') return;
    const open = this.#identities.get(session.id);
    // A sub-agent's model is not known until its first turn, so its identity is created then.
    if (!open && event.event === 'subagent_start') return;
    if (!open) return this.#begin(session, event, 'explicit');
    open.idle.refresh();
    // Under `uhaa run`, several Hermes sessions share one ledger session. The first of them owns the identity.
    if (open.conversation !== event.conversation) return;
    const isCompacted = open.session_id !== event.session_id;
    if (!isCompacted && open.process === event.process) return this.#start(session.id, open, undefined);
    await this.#end(session.id);
    if (!this.#identities.has(session.id)) this.#begin(session, event, isCompacted ? 'compaction' : 'explicit');
  }

  async leave({ conversation, process }: HermesEvent): Promise<void> {
    for (const [id, open] of this.#identities) {
      if (open.conversation === conversation && open.process === process) await this.#end(id);
    }
  }

  /** The adapter releases the identities as it closes. */
  close(): void {
    for (const { idle } of this.#identities.values()) clearTimeout(idle);
  }

  #begin({ id, parent }: SessionIdentity, event: HermesEvent, reason: Parent['reason']): void {
    const [oldest] = this.#identities.keys();
    if (oldest !== undefined && this.#identities.size >= MOST_SESSIONS) void this.#end(oldest);
    const { process, session_id, conversation, model, platform } = event;
    const idle = setTimeout(() => void this.#end(id), IDLE_MS).unref();
    const open = { process, session_id, conversation, model, platform, idle, isRemembered: false };
    this.#identities.set(id, open);

    const remembered = this.#remembered();
    const from = (session: string, why: Parent['reason']): Parent => {
      const identity = remembered[this.#keyOf(session)];
      return { reason: why, session, identity: typeof identity === 'string' ? identity : undefined };
    };
    // If the session had no earlier identity, `own` names no predecessor.
    const own = from(id, reason);
    this.#start(id, open, parent === null || own.identity ? own : from(parent, 'subagent'));
  }

  /**
   * Called on each event until UNITARES returns a UUID. The UUID is saved so that lineage survives a restart. The
   * binding, which is a credential, is never saved.
   */
  #start(id: string, open: OpenIdentity, parent: Parent | undefined): void {
    if (open.isRemembered) return;
    void this.#adapter
      .startSession(id, {
        name: AGENT_NAME,
        parent,
        model: open.model,
        platform: `hermes:${open.platform || 'unknown'}`,
      })
      .then((uuid) => {
        if (uuid === null || open.isRemembered) return;
        open.isRemembered = true;
        const key = this.#keyOf(id);
        const others = Object.entries(this.#remembered()).filter(([other]) => other !== key);
        try {
          replaceFile(
            this.#file,
            JSON.stringify(Object.fromEntries([...others.slice(1 - MOST_SESSIONS), [key, uuid]])),
          );
        } catch (error) {
          this.#services.log.warn(
            { session: id },
            `the session's UNITARES identity could not be saved: ${describeError(error)}`,
          );
        }
      });
  }

  #end(id: string): Promise<void> {
    clearTimeout(this.#identities.get(id)?.idle);
    this.#identities.delete(id);
    return this.#adapter.endSession(id);
  }

  #remembered(): Record<string, unknown> {
    try {
      return parseObject(readFileSync(this.#file, 'utf8')) ?? {};
    } catch {
      return {};
    }
  }

  /** The key includes the server's host, because a UUID is valid only on the server that issued it. */
  #keyOf(id: string): string {
    return `${id}@${URL.parse(this.#services.settings.unitares?.url ?? '')?.host}`;
  }
}
