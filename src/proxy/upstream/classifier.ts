import type { Settings } from '../../config/settings.ts';
import { chat } from '../../dialects/chat/index.ts';
import { DialectRequest } from '../../dialects/request/request.ts';
import type { ReplyFacts } from '../../policy/facts.ts';
import { isAllowedModel } from '../../policy/models.ts';
import type { Ending, Exchange } from '../exchange.ts';
import { settle } from '../settle.ts';
import { headersForUpstream } from './headers.ts';
import type { Candidate } from './ranking.ts';
import { type Upstream, upstreamFor } from './upstream.ts';

export interface Advice {
  readonly taken?: Candidate | undefined;
  /** For the receipt. */
  readonly note: string;
}

type Router = NonNullable<Settings['router']>;

const PATH = '/v1/chat/completions';
const TASK_LENGTH = 2000;
/** Far more than is sent, so that a credential is whole when it is masked. */
const MASKED_LENGTH = 32 * 1024;
const TURNS_SEARCHED = 40;

/** Asks the named model which candidate suits the task. Its answer is charged to the session like any other. */
export async function classify(exchange: Exchange, router: Router, candidates: readonly Candidate[]): Promise<Advice> {
  const { listener, context } = exchange;
  if (!isAllowedModel(context.client.policy.models, router.classifier)) return { note: 'not an allowed model' };
  const body = Buffer.from(JSON.stringify(question(router.classifier, exchange, candidates)));
  const request = new DialectRequest(chat, { path: PATH, query: '' }, body);
  const aside: Exchange = {
    ...exchange,
    at: Date.now(),
    kind: { name: chat.name },
    request,
    context: await listener.services.governor.open({ beside: context, model: router.classifier }),
  };
  let ending: Ending = { outcome: 'failed', status: null };
  try {
    aside.upstream = upstreamFor(listener.upstreams, router.classifier);
    const facts = await ask(aside, aside.upstream, body, router.deadlineMs);
    aside.context.servedModel = facts.servedModel;
    ending = { outcome: 'completed', status: 200, facts };
    return readAdvice(facts.text, router.confidence, candidates);
  } catch (error) {
    const isLate = error instanceof Error && error.name === 'TimeoutError';
    return { note: isLate ? 'gave no answer in time' : 'could not be asked' };
  } finally {
    settle(aside, ending);
  }
}

function question(classifier: string, { request, context }: Exchange, candidates: readonly Candidate[]): object {
  const turns = Array.from({ length: TURNS_SEARCHED }, (_, age) => request.turn(age));
  const asked = turns.find((turn) => turn?.role === 'person')?.text.slice(0, MASKED_LENGTH) ?? '';
  const task = context.enforcing && context.masking ? context.masking.masks.withoutAny(asked) : asked;
  const choices = candidates.map(({ model, upstream }) => `- ${model} (cost: ${upstream.costClass ?? 'standard'})`);
  const instructions = [
    "Pick the cheapest of these models that can do the user's task well. Do not do the task.",
    ...choices,
    'Answer with JSON only: {"model": "<name>", "confidence": <0 to 1>}',
  ];
  const messages = [
    { role: 'system', content: instructions.join('\n') },
    { role: 'user', content: task.slice(0, TASK_LENGTH) },
  ];
  return { model: classifier, messages, temperature: 0, max_tokens: 200 };
}

async function ask(
  { listener, request }: Exchange,
  upstream: Upstream,
  body: Buffer,
  deadlineMs: number,
): Promise<ReplyFacts> {
  const answer = await listener.dispatcher.request({
    origin: upstream.origin,
    path: upstream.pathFor(PATH),
    method: 'POST',
    headers: headersForUpstream({ 'content-type': 'application/json' }, upstream, { via: listener.via, lendKey: true }),
    body,
    signal: AbortSignal.timeout(deadlineMs),
  });
  const reader = request.readReply();
  for await (const chunk of answer.body) reader.push(chunk);
  if (answer.statusCode !== 200) throw new Error(`status ${answer.statusCode}`);
  reader.end();
  return reader.facts();
}

function readAdvice(text: string, floor: number, candidates: readonly Candidate[]): Advice {
  const named = /"model"\s*:\s*"([^"]*)"/.exec(text)?.[1];
  const confidence = Number(/"confidence"\s*:\s*([\d.]+)/.exec(text)?.[1]);
  const candidate = candidates.find(({ model }) => model === named);
  if (!candidate || !(confidence <= 1)) return { note: 'named no candidate' };
  const note = `recommended ${candidate.model} with confidence ${confidence}`;
  return confidence > floor ? { taken: candidate, note } : { note };
}
