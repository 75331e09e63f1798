import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeError } from '../../../base/errors.ts';
import { replaceFile } from '../../../base/files.ts';
import { parseObject } from '../../../base/json.ts';
import type { Services } from '../../../governor/services.ts';
import type { SessionIdentity } from '../../../governor/sessions/session.ts';
import type { Adapter, Parent } from '../../../unitares/adapter/types.ts';
import type { HermesEvent } from './event.ts';

const AGENT_NAME = 'Hermes Agent';
/** Hermes does not say goodbye when it crashes, nor after a cron job. */
export const IDLE_MS = 30 * 60_000;
const MOST_SESSIONS = 1000;

/** A Hermes session, in one Hermes process, that has an identity now. */
interface OpenIdentity extends Pick<HermesEvent, 'process' | 'session_id' | 'conversation' | 'model' | 'platform'> {
  readonly idle: NodeJS.Timeout;
  isRemembered: boolean;
}

/** Gives each Hermes session its UNITARES identity, under the id of its session in the ledger. */
export class Presence {
  readonly #services: Services;
  readonly #adapter: Adapter;
  readonly #file: string;
  readonly #stays = new Map<string, OpenIdentity>();

  constructor(services: Services, adapter: Adapter) {
    this.#services = services;
    this.#adapter = adapter;
    this.#file = join(services.settings.home, 'hermes', 'identities.json');
  }

  /** Waits for UNITARES only where an old identity has to be released first. */
  async attend(session: SessionIdentity, event: HermesEvent): Promise<void> {
    if (event.conversation === '') return;
    const stay = this.#stays.get(session.id);
    // Its model is not known until its first turn.
    if (!stay && event.event === 'subagent_start') return;
    if (!stay) return this.#begin(session, event, 'explicit');
    stay.idle.refresh();
    // Under `uhaa run`, one session of the ledger's holds several of Hermes's, and the first speaks for them.
    if (stay.conversation !== event.conversation) return;
    const isCompacted = stay.session_id !== event.session_id;
    if (!isCompacted && stay.process === event.process) return this.#start(session.id, stay, undefined);
    await this.#end(session.id);
    if (!this.#stays.has(session.id)) this.#begin(session, event, isCompacted ? 'compaction' : 'explicit');
  }

  async leave({ conversation, process }: HermesEvent): Promise<void> {
    for (const [id, stay] of this.#stays) {
      if (stay.conversation === conversation && stay.process === process) await this.#end(id);
    }
  }

  /** The adapter releases the identities as it closes. */
  close(): void {
    for (const { idle } of this.#stays.values()) clearTimeout(idle);
  }

  #begin({ id, parent }: SessionIdentity, event: HermesEvent, reason: Parent['reason']): void {
    const [oldest] = this.#stays.keys();
    if (oldest !== undefined && this.#stays.size >= MOST_SESSIONS) void this.#end(oldest);
    const { process, session_id, conversation, model, platform } = event;
    const idle = setTimeout(() => void this.#end(id), IDLE_MS).unref();
    const stay = { process, session_id, conversation, model, platform, idle, isRemembered: false };
    this.#stays.set(id, stay);

    const remembered = this.#remembered();
    const from = (session: string, why: Parent['reason']): Parent => {
      const identity = remembered[this.#keyOf(session)];
      return { reason: why, session, identity: typeof identity === 'string' ? identity : undefined };
    };
    // A session that had no earlier identity gets no lineage from this.
    const own = from(id, reason);
    this.#start(id, stay, parent === null || own.identity ? own : from(parent, 'subagent'));
  }

  /** Repeated until UNITARES has given a UUID. That is kept, so that lineage outlives this process; a binding never is. */
  #start(id: string, stay: OpenIdentity, parent: Parent | undefined): void {
    if (stay.isRemembered) return;
    void this.#adapter
      .startSession(id, {
        name: AGENT_NAME,
        parent,
        model: stay.model,
        platform: `hermes:${stay.platform || 'unknown'}`,
      })
      .then((uuid) => {
        if (uuid === null || stay.isRemembered) return;
        stay.isRemembered = true;
        const key = this.#keyOf(id);
        const others = Object.entries(this.#remembered()).filter(([other]) => other !== key);
        try {
          replaceFile(
            this.#file,
            JSON.stringify(Object.fromEntries([...others.slice(1 - MOST_SESSIONS), [key, uuid]])),
          );
        } catch (error) {
          this.#services.log.warn({ session: id }, `its identity could not be saved: ${describeError(error)}`);
        }
      });
  }

  #end(id: string): Promise<void> {
    clearTimeout(this.#stays.get(id)?.idle);
    this.#stays.delete(id);
    return this.#adapter.endSession(id);
  }

  #remembered(): Record<string, unknown> {
    try {
      return parseObject(readFileSync(this.#file, 'utf8')) ?? {};
    } catch {
      return {};
    }
  }

  /** A UUID means nothing to another server. */
  #keyOf(id: string): string {
    return `${id}@${URL.parse(this.#services.settings.unitares?.url ?? '')?.host}`;
  }
}
