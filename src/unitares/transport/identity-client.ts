import { describeError } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import type { Clock } from '../clock.ts';
import { type Arguments, Channel, type Tool } from './channel.ts';
import type { Endpoint } from './endpoint.ts';
import { type Answer, type Failure, readFailure, readOnboarding, readVerdict } from './reply.ts';

/** How an identity introduces itself. */
export interface Label {
  readonly name: string;
  readonly modelType: string;
}

export interface Lineage {
  readonly uuid: string;
  readonly reason: 'subagent' | 'compaction' | 'explicit';
}

const MAX_REASON_LENGTH = 400;

/**
 * The calls that one identity makes. The credential that binds them to it never leaves this class, and the server's
 * words leave it fit for a log. No method rejects.
 */
export class Binding {
  /** The latest identity, kept after its credential is lost. */
  uuid: string | null = null;
  #credential: string | undefined;
  readonly #bearer: string | undefined;
  readonly #channel: Channel;

  constructor(endpoint: Endpoint, clock: Clock, timeoutMs: number) {
    this.#bearer = endpoint.bearer;
    this.#channel = new Channel(endpoint, clock, timeoutMs);
  }

  get isOpen(): boolean {
    return this.#credential !== undefined;
  }

  async open(label: Label, lineage: Lineage | undefined): Promise<Failure | undefined> {
    const args = {
      // Without this the server may hand over an identity that exists.
      force_new: true,
      name: label.name,
      model_type: label.modelType,
      client_hint: 'uhaa-proxy',
      ...(lineage && { parent_agent_id: lineage.uuid, spawn_reason: lineage.reason }),
    };
    const reply = await this.#call('start_session', args, readOnboarding);
    if (reply.kind !== 'onboarded') return this.#explain(reply);
    this.#credential = reply.binding;
    this.uuid = printable(reply.uuid);
    return undefined;
  }

  forget(): void {
    this.#credential = undefined;
  }

  async checkIn(args: Arguments): Promise<Answer | Failure> {
    // Compact is the smallest mode that shows guidance, the reason, and whose verdict it is.
    const reply = await this.#call('sync_state', { ...args, response_mode: 'compact' }, readVerdict);
    if (reply.kind !== 'verdict') return this.#explain(reply);
    if (reply.filedUnder && reply.filedUnder.toLowerCase() !== this.uuid?.toLowerCase()) {
      return this.#explain({ kind: 'binding_lost', reason: 'it answered for another identity', recorded: true });
    }
    return { ...reply, reason: reply.reason && this.#clean(reply.reason) };
  }

  async send(tool: 'record_result' | 'agent', args: Arguments): Promise<Failure | undefined> {
    const failure = await this.#call(tool, args, readFailure);
    return failure && this.#explain(failure);
  }

  async #call<Reply>(tool: Tool, args: Arguments, read: (result: unknown) => Reply): Promise<Reply | Failure> {
    try {
      return read(await this.#channel.call(tool, { ...args, client_session_id: this.#credential }));
    } catch (error) {
      return { kind: 'unreachable', reason: describeError(error) };
    }
  }

  #explain(failure: Failure): Failure {
    // Why the server was not reached is told in our own words, which quote nothing that it sent.
    if (failure.kind === 'unreachable') return { ...failure, reason: `UNITARES at ${printable(failure.reason, 600)}` };
    return { ...failure, reason: `UNITARES gave no verdict: ${this.#clean(failure.reason)}` };
  }

  #clean(text: string): string {
    let clean = text;
    for (const secret of [this.#credential, this.#bearer]) {
      if (secret) clean = clean.replaceAll(secret, '[hidden]');
    }
    return printable(clean, MAX_REASON_LENGTH);
  }
}
