import { describeError } from '../../base/errors.ts';
import { printable } from '../../base/text.ts';
import type { Parent } from '../adapter/types.ts';
import { type McpArguments, McpChannel, ONBOARDING_TOOLS, type Tool } from './channel.ts';
import { type CallFailure, readOnboarding, readReceipt, readVerdict, type VerdictReply } from './reply.ts';
import type { ServerHealth } from './server-health.ts';

/** The name and model that an identity is created with. */
export interface Label {
  readonly name: string;
  readonly modelType: string;
  /** Set only for a host: its program and platform, and the model that it started with. */
  readonly hint?: string;
  readonly model?: string;
}

export interface Predecessor {
  readonly uuid: string;
  readonly reason: Parent['reason'];
}

const MAX_REASON_LENGTH = 400;

/**
 * Makes the calls of one identity. Their credential, which UNITARES calls the binding, never leaves this class, and
 * text from the server is returned in a form that is safe to log. No method rejects.
 */
export class IdentityClient {
  /** The latest identity, kept after its credential is lost. */
  uuid: string | null = null;
  #credential: string | undefined;
  readonly #server: ServerHealth;
  readonly #channel: McpChannel;

  constructor(server: ServerHealth) {
    this.#server = server;
    this.#channel = new McpChannel(server.endpoint, server.clock, server.callTimeoutMs);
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
    const reply = await this.#onboardingTool().then((tool) => this.#call(tool, args, readOnboarding), unreachable);
    if (reply.kind !== 'onboarded') {
      // The server may have been replaced, so the next attempt reads its list again.
      this.#server.onboardingTool = undefined;
      return this.#explain(reply);
    }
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

  async #onboardingTool(): Promise<Tool> {
    if (!this.#server.onboardingTool) {
      const listed = await this.#channel.listTools();
      // Later servers also answer tools that they do not list.
      this.#server.onboardingTool = ONBOARDING_TOOLS.find((tool) => listed.includes(tool)) ?? 'start_session';
    }
    return this.#server.onboardingTool;
  }

  #call<Reply>(tool: Tool, args: McpArguments, read: (result: unknown) => Reply): Promise<Reply | CallFailure> {
    return this.#channel
      .call(tool, { ...args, client_session_id: this.#credential })
      .then(read)
      .catch(unreachable);
  }

  #explain(failure: CallFailure): CallFailure {
    // This reason is our own text and quotes nothing from the server, so it has no secrets to hide.
    if (failure.kind === 'unreachable') return { ...failure, reason: `UNITARES at ${printable(failure.reason, 600)}` };
    return { ...failure, reason: `UNITARES gave no verdict: ${this.#clean(failure.reason)}` };
  }

  #clean(text: string): string {
    let clean = text;
    for (const secret of [this.#credential, this.#server.endpoint.bearer]) {
      if (secret) clean = clean.replaceAll(secret, '[hidden]');
    }
    return printable(clean, MAX_REASON_LENGTH);
  }
}

function unreachable(error: unknown): CallFailure {
  return { kind: 'unreachable', reason: describeError(error) };
}
