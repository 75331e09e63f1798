// Policy scenarios run against the Governor directly, with no sockets. This is the only test file that calls its API.

import { onTestFinished } from 'vitest';
import { loadSettings } from '../../src/config/load.ts';
import { clientNamed } from '../../src/config/settings.ts';
import { dialectFor } from '../../src/dialects/index.ts';
import { DialectRequest } from '../../src/dialects/request/request.ts';
import type { DialectName } from '../../src/dialects/types.ts';
import { sessionNames } from '../../src/governor/sessions/names.ts';
import type { ReplyFacts } from '../../src/policy/facts.ts';
import { RunningServices } from '../../src/server/services.ts';
import { Agent, type AgentOptions, type Answer } from './agent.ts';
import { scratchHome } from './cli.ts';
import { createTestLog, rowsIn } from './proxy.ts';
import { pathOf, requestBody, type SdkQuestion, scriptedReply } from './wire.ts';

const PRICE_CONTEXT = { isFree: true, url: undefined };

/**
 * An enforcing governor with a real ledger and a scripted model. `config` has the file's shape, and `answer` gets the
 * number of the model's reply, from 1.
 *
 * @example
 * const governor = await startGovernor({ policy: 'strict' }, () => ({ calls: [call('bash')] }));
 * expect(await governor.agent().say('go')).toContain('(loop, ');
 * expect(governor.replies).toBe(3);
 */
export async function startGovernor(config: object, answer: (number: number) => Answer | Promise<Answer> = () => ({})) {
  const home = scratchHome();
  const { log, logs } = await createTestLog();
  const settings = await loadSettings({ config: { mode: 'enforce', ...config }, env: { UHAA_HOME: home } });
  const close = () => self.services.close(10_000);

  const self = {
    home,
    logs,
    services: new RunningServices(settings, log),
    /** How many requests have reached the model. */
    replies: 0,
    ...rowsIn(() => self.services.ledger),
    ask,
    agent: (options?: AgentOptions) => new DirectAgent(ask, options),
    /** Only what the ledger has stored survives. */
    async restart() {
      await close();
      self.services = new RunningServices(settings, log);
    },
  };
  onTestFinished(close);
  return self;

  /** Puts one request body to the governor, and returns what its client is left with. */
  async function ask(body: object, { dialect = 'chat' as DialectName, headers = {} } = {}) {
    const { governor } = self.services;
    const client = clientNamed(settings);
    const { textCalls, toolMap } = client.policy;
    const url = { path: pathOf(dialect, { stream: false }), query: '' };
    const bytes = Buffer.from(JSON.stringify(body));
    const request = new DialectRequest(dialectFor(url.path.toLowerCase()), url, bytes, { textCalls, agent: null });
    const { model } = request;
    const at = Date.now();

    const names = sessionNames(headers, request.sessionHint);
    const context = await governor.open({ client, agent: null, names, request, model });
    let refusal = await governor.admit(context, {
      request,
      destination: PRICE_CONTEXT,
      standIn: request.standInWriter(toolMap),
    });
    let reply: ReplyFacts | undefined;
    if (!refusal) {
      const script = { model, stream: false, text: 'Done.', ...(await answer(++self.replies)) };
      const reader = request.readReply();
      reader.push(Buffer.from(scriptedReply(dialect, script).chunks.join('')));
      reader.end();
      reply = reader.facts();
      const standIn = request.standInWriter(toolMap, reader);
      const holder = { isWhole: true, keepWaiting: () => new Promise<void>(() => {}), standIn };
      refusal = await governor.judgeReply(context, { ...reply, place: { uhaaHome: home }, holder });
    }
    const outcome = refusal ? (refusal.standIn ? 'replaced' : 'refused') : 'completed';
    const transfer = { at, dialect, upstream: null, firstByteMs: null, status: 200, priceContext: PRICE_CONTEXT };
    governor.settle(context, { ...transfer, outcome, request, reply, refusal });

    const { standIn } = refusal ?? {};
    const calls = refusal ? [standIn?.call ?? []].flat() : reply.calls.filter((call) => !call.inText);
    return {
      session: context.session.id,
      refusal: outcome === 'refused' ? refusal.code : null,
      id: reply?.id,
      text: standIn?.said ?? refusal?.text ?? reply.text,
      calls: calls.map(({ id, name, arguments: text }) => ({ id, name, arguments: text })),
    };
  }
}

export type TestGovernor = Awaited<ReturnType<typeof startGovernor>>;

/** The same conversation as on the wire, without the SDK. */
class DirectAgent extends Agent {
  readonly #ask;

  constructor(ask, options?: AgentOptions) {
    super('', options);
    this.#ask = ask;
  }

  protected override async ask(dialect: DialectName, question: SdkQuestion) {
    const body = requestBody(dialect, { ...question, stream: false });
    const { text, calls } = await this.#ask(body, { dialect, headers: question.headers });
    return { text, calls };
  }
}
