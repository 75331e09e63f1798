import { asFailure, Failure, refused } from '../../base/failure.ts';
import { parseObject } from '../../base/json.ts';
import { readModelRequest } from '../../dialects/index.ts';
import { statedCost } from '../../dialects/reply/usage.ts';
import type { Sender } from '../../governor/admission.ts';
import { agentOf } from '../../governor/sessions/names.ts';
import type { Settlement } from '../../governor/settlement.ts';
import type { Refusal } from '../../policy/decision.ts';
import { bareRequest, NO_USAGE } from '../../policy/facts.ts';
import { fixedWording } from '../../policy/refusal.ts';
import type { Incoming } from '../exchange.ts';
import { Forwarding, type Outgoing } from '../forward.ts';
import { namesOf } from '../identify.ts';
import { traceHeadersOf } from '../settle.ts';
import { type Headers, headersForClient, withGatewayCost } from '../upstream/headers.ts';
import { firstListing, upstreamFor } from '../upstream/upstream.ts';

/** A client's embeddings share this session, unless they name one. */
const SESSION = 'embeddings';
/** The usage comes before or after the vectors, which may run to megabytes and are not parsed. */
const EDGE_BYTES = 2048;
const COUNT = /"(?:prompt_tokens|total_tokens|prompt_eval_count|promptTokenCount|input_tokens)"\s*:\s*(\d{1,12})/;
const USAGE = /"usage"\s*:\s*(\{(?:[^{}]|\{[^{}]*\})*\})/;

interface Relayed {
  readonly outcome: Settlement['outcome'];
  readonly refusal?: Refusal;
  /** Set if the model was set to work. */
  readonly answer?: { readonly headers: Headers; readonly edges: string } | undefined;
}

/** Admits, relays and charges a request for embeddings. It is no completion, so UNITARES does not hear of it. */
export async function embed(incoming: Incoming): Promise<void> {
  const { listener, raw, target, client, reply } = incoming;
  const { governor } = listener.services;
  const body = await listener.bodies.read(raw, reply.raw);
  const at = Date.now();
  const request = readModelRequest(target, body.decoded ?? Buffer.alloc(0));
  const named = namesOf(incoming);
  const names = named.length > 0 ? named : [SESSION];
  // The shared session never ends, so a budget for one session would stop all embeddings for good.
  const terms = named.length > 0 ? client : { ...client, policy: { ...client.policy, budget: {} } };
  const context = await governor.open({
    client: terms,
    agent: agentOf(raw.headers['user-agent']),
    names,
    model: request.model,
  });
  const { routingModel, model } = request;
  const outgoing: Outgoing = {
    ...incoming,
    body,
    context,
    upstream: undefined,
    request: { routingModel, model, askingForUsage: () => undefined },
  };
  const sender: Sender = {
    route: () => undefined,
    chooseUpstream: () => upstreamFor(listener.upstreams, routingModel).priceContext,
    likelyUpstream: () => firstListing(listener.upstreams, routingModel)?.priceContext,
    isAbandoned: () => reply.isOver,
  };

  let ending: Relayed = { outcome: 'failed' };
  try {
    // Only the model's name is read, and that matters only where there is a list.
    const flaw = client.policy.models.allow ? request.flaw?.reason : undefined;
    const { inputEstimate } = request;
    const facts = {
      ...bareRequest(model, 0),
      generates: false,
      inputEstimate,
      otherModels: () => request.otherModels(),
    };
    const refusal = await governor.admitEmbedding(context, { request: facts, flaw, sender });
    if (!refusal) outgoing.upstream = upstreamFor(listener.upstreams, routingModel);
    ending = refusal
      ? { outcome: 'refused', refusal }
      : reply.isOver
        ? { outcome: 'abandoned' }
        : await relay(outgoing);
    if (ending.refusal)
      reply.fail(refused(ending.refusal.code, fixedWording(ending.refusal.code, ending.refusal.fixedWording)));
  } catch (error) {
    reply.fail(asFailure(error, listener.services.log));
  }
  const { outcome, refusal, answer } = ending;
  governor.settle(context, {
    at,
    dialect: 'embeddings',
    upstream: outgoing.upstream?.settings.name ?? null,
    firstByteMs: null,
    status: reply.raw.headersSent ? reply.raw.statusCode : null,
    outcome,
    request,
    traceHeaders: traceHeadersOf(raw),
    priceContext: outgoing.upstream?.priceContext,
    reply: answer && charged(answer, request.inputEstimate),
    refusal,
  });
}

function relay(outgoing: Outgoing): Promise<Relayed> {
  const { listener, reply, context } = outgoing;
  const forwarding = new Forwarding(outgoing);
  let answer: { headers: Headers; edges: string } | undefined;
  let tail = '';
  let wasSent = false;
  let isWhole = false;
  return new Promise((resolve) => {
    const end = (outcome: Relayed['outcome'], refusal?: Refusal): void =>
      resolve({ outcome, refusal, answer: answer && { ...answer, edges: `${tail}\n${answer.edges}` } });
    context.onKill = (refusal) => end('refused', refusal);
    reply.raw.once('close', () => {
      if (wasSent && !reply.raw.headersSent) answer = { headers: {}, edges: '' };
      end('abandoned');
    });
    forwarding.start({
      onRequestStart(source) {
        wasSent = !reply.isOver;
        const abort = (): void => source.abort(new Error('the reply is no longer wanted'));
        if (reply.isOver) abort();
        else reply.raw.once('close', () => isWhole || abort());
      },
      onResponseStart(_source, status, headers) {
        if (status < 300) answer = { headers, edges: '' };
        if (!reply.isOver) reply.start(status, headersForClient(headers, forwarding.upstream));
      },
      onResponseData(source, chunk) {
        if (answer && answer.edges.length < EDGE_BYTES) answer.edges += chunk.toString('latin1', 0, EDGE_BYTES);
        tail = (tail + chunk.subarray(-EDGE_BYTES).toString('latin1')).slice(-EDGE_BYTES);
        if (reply.isOver || reply.raw.write(chunk)) return;
        // A client that stops reading is given as long as an upstream that stops writing.
        source.pause();
        reply.raw.setTimeout(listener.services.settings.limits.timeoutMs).once('drain', () => source.resume());
      },
      onResponseEnd() {
        isWhole = true;
        end(answer ? 'completed' : 'failed');
        if (!reply.isOver) reply.end();
      },
      onResponseError(_source, error) {
        end('failed');
        if (!reply.isOver) reply.fail(error instanceof Failure ? error : forwarding.upstream.failed(error));
      },
    });
  });
}

function charged({ headers, edges }: NonNullable<Relayed['answer']>, estimate: number): Settlement['reply'] {
  const input = Number(COUNT.exec(edges)?.[1]);
  const usage = { ...NO_USAGE, input: input || estimate, estimated: !input };
  const usd = statedCost(parseObject(USAGE.exec(edges)?.[1] ?? '') ?? {});
  return { id: undefined, text: '', calls: [], usage, bill: withGatewayCost({ runs: [{ usage }], usd }, headers) };
}
