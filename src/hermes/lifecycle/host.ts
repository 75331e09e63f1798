import { within } from '../../base/deadline.ts';
import type { Listener } from '../../proxy/exchange.ts';
import type { HermesEvent, Instruction } from './event.ts';
import { leadsHere } from './leads-here.ts';
import { Presence } from './presence.ts';
import { admitRequest, admitTool, type EventContext, replyInstead, settleRequest } from './rules.ts';
import { CALLS_KEPT, Turns } from './turn.ts';

const TURN_MARKER = 'Hermes assistant turn completed';
const ENDINGS = new Set(['on_session_finalize', 'on_session_reset', 'subagent_stop']);
/** Python's HTTP clients raise an error for any other header value, which would fail Hermes's model request. */
const FITS_HEADER = /^[!-~]+(?: +[!-~]+)*$/;
/** The time allowed for an answer. The plugin gives up after 1.5 s, and a later block would be lost. */
const ANSWER_WITHIN_MS = 1000;

export type HostPort = Pick<Listener, 'services' | 'sessionName' | 'place'>;

/** Answers the plugin's events: the policy through the governor, and UNITARES through the adapter. */
export class HermesHost {
  readonly #listener: HostPort;
  readonly #presence: Presence | undefined;
  readonly #turns = new Turns();

  constructor(listener: HostPort) {
    const { services } = listener;
    this.#listener = listener;
    this.#presence = services.unitares && new Presence(services, services.unitares.adapter);
  }

  /** `ownHost` is the name and port that the plugin reached this proxy by. */
  async answer(event: HermesEvent, ownHost: string): Promise<Instruction> {
    const deadline = Date.now() + ANSWER_WITHIN_MS;
    if (ENDINGS.has(event.event)) {
      await within(deadline - Date.now(), this.#presence?.leave(event));
      return {};
    }
    const turn = this.#turns.of(event);
    if (!turn) return {};
    const { services, sessionName } = this.#listener;
    if (event.base_url !== '') turn.isProxied = leadsHere(event.base_url, ownHost, services.settings.allow.hosts);

    const { governor } = services;
    const isSubAgent =
      event.parent_session_id !== '' && (event.event === 'subagent_start' || event.platform === 'subagent');
    const parents = isSubAgent && !sessionName ? [event.parent_session_id] : [];
    const names = [sessionName ?? turn.conversation, ...parents];
    const context = await governor.open({ agent: 'hermes', names, model: event.model || undefined });
    try {
      await within(deadline - Date.now(), this.#presence?.ensureIdentity(context.session.identity, event));
      return await this.#handle({ services, event, context, turn }, deadline);
    } catch (error) {
      const refusal = governor.skipCheck(context, { error });
      return event.event === 'pre_tool_call' ? { block: refusal?.text } : {};
    } finally {
      governor.settle(context);
    }
  }

  close(): void {
    this.#presence?.close();
  }

  async #handle(scope: EventContext, deadline: number): Promise<Instruction> {
    const { services, event, context, turn } = scope;
    const { ambient, outcomes } = services.settings.hermes;
    const adapter = services.unitares?.adapter;
    const { id } = context.session;
    switch (event.event) {
      case 'llm_request':
        // The header is sent only to this proxy. It would reveal the session to a provider, and some reject it.
        if (turn.isProxied)
          return FITS_HEADER.test(turn.conversation) ? { headers: { 'x-uhaa-session': turn.conversation } } : {};
        await admitRequest(scope);
        return {};
      case 'llm_execution':
        return turn.isProxied ? {} : { reply: await replyInstead(scope) };
      case 'post_api_request':
        turn.issued = event.calls.slice(0, CALLS_KEPT).map((call) => call.id);
        if (!turn.isProxied) await settleRequest(scope);
        return {};
      case 'pre_tool_call':
        return { block: (await admitTool(scope, this.#listener.place, deadline))?.text };
      case 'post_tool_call':
        turn.noteTool(event);
        if (outcomes) adapter?.outcome(id, event.tool_name, event.status);
        return {};
      case 'transform_tool_result': {
        const prefix = ambient && (await within(deadline - Date.now(), adapter?.annotate(id, event.tool_name, '')));
        return prefix ? { prefix } : {};
      }
      case 'post_llm_call':
        adapter?.report(id, TURN_MARKER, { complexity: 0.2, afferents: turn.counters, model: context.session.model });
        return {};
      default:
        return {};
    }
  }
}
