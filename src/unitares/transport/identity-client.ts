import { describeError } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import type { Parent } from '../adapter/types.ts';
import type { Clock } from '../clock.ts';
import { type McpArguments, McpChannel, type Tool } from './channel.ts';
import type { Endpoint } from './endpoint.ts';
import { type CallFailure, readOnboarding, readReceipt, readVerdict, type VerdictReply } from './reply.ts';

/** How an identity introduces itself. */
export interface Label {
  readonly name: string;
  readonly modelType: string;
  /** A host's: its program and platform, and its model at the start. */
  readonly hint?: string;
  readonly model?: string;
}

export interface Predecessor {
  readonly uuid: string;
  readonly reason: Parent['reason'];
}

const MAX_REASON_LENGTH = 400;

/**
 * The calls that one identity makes. Their credential, which UNITARES calls the binding, never leaves this class, and
 * the server's words leave it fit for a log. No method rejects.
 */
export class IdentityClient {
  /** The latest identity, kept after its credential is lost. */
  uuid: string | null = null;
  #credential: string | undefined;
  readonly #bearer: string | undefined;
  readonly #channel: McpChannel;

  constructor(endpoint: Endpoint, clock: Clock, timeoutMs: number) {
    this.#bearer = endpoint.bearer;
    this.#channel = new McpChannel(endpoint, clock, timeoutMs);
  }

  get isOpen(): boolean {
    return this.#credential !== undefined;
  }

  async open(label: Label, predecessor: Predecessor | undefined): Promise<CallFailure | undefined> {
    const args = {
      // Without this the server may hand over an identity that exists.
      force_new: true,
      name: label.name,
      model_type: label.modelType,
      client_hint: label.hint ?? 'uhaa-proxy',
      ...(predecessor && { parent_agent_id: predecessor.uuid, spawn_reason: predecessor.reason }),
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

  async checkIn(args: McpArguments): Promise<VerdictReply | CallFailure> {
    // Compact is the smallest mode that shows guidance, the reason, and whose verdict it is.
    const reply = await this.#call('sync_state', { ...args, response_mode: 'compact' }, readVerdict);
    if (reply.kind !== 'verdict') return this.#explain(reply);
    if (reply.filedUnder && reply.filedUnder.toLowerCase() !== this.uuid?.toLowerCase()) {
      return this.#explain({ kind: 'binding_lost', reason: 'it answered for another identity', recorded: true });
    }
    return { ...reply, reason: reply.reason && this.#clean(reply.reason) };
  }

  async send(tool: Tool, args: McpArguments): Promise<ReturnType<typeof readReceipt>> {
    const reply = await this.#call(tool, args, readReceipt);
    return reply.kind === 'done' ? reply : this.#explain(reply);
  }

  async #call<Reply>(tool: Tool, args: McpArguments, read: (result: unknown) => Reply): Promise<Reply | CallFailure> {
    try {
      return read(await this.#channel.call(tool, { ...args, client_session_id: this.#credential }));
    } catch (error) {
      return { kind: 'unreachable', reason: describeError(error) };
    }
  }

  #explain(failure: CallFailure): CallFailure {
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
