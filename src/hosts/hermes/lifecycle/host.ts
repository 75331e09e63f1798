import { setTimeout as sleep } from 'node:timers/promises';
import { printable } from '../../../base/text.ts';
import { blockFinding } from '../../../proxy/admit.ts';
import type { Listener } from '../../../proxy/exchange.ts';
import type { HermesEvent, Instruction } from './event.ts';
import { leadsHere } from './leads-here.ts';
import { Presence } from './presence.ts';
import { admitRequest, admitTool, type EventContext, settleRequest } from './rules.ts';
import { CALLS_KEPT, Turns } from './turn.ts';

const TURN_MARKER = 'Hermes assistant turn completed';
const ENDINGS = new Set(['on_session_finalize', 'on_session_reset', 'subagent_stop']);
/** Python's HTTP clients raise at any other header value, which would cost Hermes its model. */
const FITS_HEADER = /^[!-~]+(?: +[!-~]+)*$/;
/** The plugin gives up after 1.5 s, and a block that came later would be lost. */
const PATIENCE_MS = 1000;

/** Answers the plugin's events: the policy through the supervisor, and UNITARES through the adapter. */
export class HermesHost {
  readonly #listener: Listener;
  readonly #presence: Presence | undefined;
  readonly #turns = new Turns();

  constructor(listener: Listener) {
    const { runtime } = listener;
    this.#listener = listener;
    this.#presence = runtime.governance && new Presence(runtime, runtime.governance.adapter);
  }

  /** `ownHost` is the name and port that the plugin reached this proxy by. */
  async answer(event: HermesEvent, ownHost: string): Promise<Instruction> {
    const deadline = Date.now() + PATIENCE_MS;
    if (ENDINGS.has(event.event)) {
      await until(deadline, this.#presence?.leave(event));
      return {};
    }
    const turn = this.#turns.of(event);
    if (!turn) return {};
    const { runtime, sessionName } = this.#listener;
    if (event.base_url !== '') turn.isProxied = leadsHere(event.base_url, ownHost, runtime.settings.allow.hosts);

    const { supervisor } = runtime;
    const isSubAgent =
      event.parent_session_id !== '' && (event.event === 'subagent_start' || event.platform === 'subagent');
    const parents = isSubAgent && !sessionName ? [event.parent_session_id] : [];
    const context = await supervisor.openForHost(
      'hermes',
      [sessionName ?? turn.conversation, ...parents],
      runtime.settings,
    );
    try {
      if (event.model !== '') context.session.model = printable(event.model);
      await until(deadline, this.#presence?.attend(context.session.identity, event));
      return await this.#handle({ runtime, event, context, turn }, deadline);
    } catch (error) {
      const refusal = supervisor.decider.threw(context, error);
      return event.event === 'pre_tool_call' ? { block: refusal?.text } : {};
    } finally {
      supervisor.leave(context);
    }
  }

  close(): void {
    this.#presence?.close();
  }

  async #handle(at: EventContext, deadline: number): Promise<Instruction> {
    const { runtime, event, context, turn } = at;
    const { gate, ambient, outcomes } = runtime.settings.hermes;
    const adapter = runtime.governance?.adapter;
    const { id } = context.session;
    switch (event.event) {
      case 'llm_request':
        // The header goes to no other server: it would tell a provider our session, and some reject the argument.
        if (turn.isProxied)
          return FITS_HEADER.test(turn.conversation) ? { headers: { 'x-uhaa-session': turn.conversation } } : {};
        await admitRequest(at);
        return {};
      case 'post_api_request':
        turn.issued = event.calls.slice(0, CALLS_KEPT).map((call) => call.id);
        if (!turn.isProxied) await settleRequest(at);
        return {};
      case 'pre_tool_call': {
        const refusal = await admitTool(at, this.#listener.place);
        return { block: refusal?.text ?? (gate ? await askGate(at, deadline) : undefined) };
      }
      case 'post_tool_call':
        turn.noteTool(event);
        if (outcomes) adapter?.outcome(id, event.tool_name, event.status);
        return {};
      case 'transform_tool_result': {
        const prefix = ambient && (await until(deadline, adapter?.annotate(id, event.tool_name, '')));
        return prefix ? { prefix } : {};
      }
      case 'post_llm_call':
        adapter?.report(id, TURN_MARKER, { complexity: 0.2, afferents: turn.counters });
        return {};
      default:
        return {};
    }
  }
}

/** The operator has switched the gate on, so like a kill it acts in both modes. */
async function askGate({ runtime, event, context }: EventContext, deadline: number): Promise<string | undefined> {
  const { governance, supervisor, settings } = runtime;
  if (!governance) return undefined;
  const answer = await until(deadline, governance.adapter.gate(context.session.id, event.tool_name));
  if (answer === null) return undefined;
  const enforcing = { ...context, enforcing: true };
  const block = governance.standingBlock(context.session.identity);
  if (block) return supervisor.decider.refuse(enforcing, blockFinding(block))?.text;
  const reason = 'UNITARES gave no verdict on this tool call in time';
  return supervisor.decider.failed(enforcing, reason, settings.unitares?.onError ?? 'open')?.text;
}

/** Undefined if the work is not done by then. It goes on all the same. */
async function until<Result>(deadline: number, work: Promise<Result> | undefined): Promise<Result | undefined> {
  const timer = new AbortController();
  try {
    return await Promise.race([work, sleep(Math.max(0, deadline - Date.now()), undefined, { signal: timer.signal })]);
  } finally {
    timer.abort();
  }
}
