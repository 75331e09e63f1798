import { parseObject } from '../../base/json.ts';
import { readModelRequest } from '../../dialects/index.ts';
import { statedCost } from '../../dialects/reply/usage.ts';
import { bareRequest, NO_USAGE } from '../../policy/facts.ts';
import type { Ending, RequestKind, SentRequest } from '../exchange.ts';
import { flawThatMatters, type Piped, pipeReply, refuseWithError } from '../reply/pipe.ts';
import { withGatewayCost } from '../upstream/headers.ts';

const COUNT = /"(?:prompt_tokens|total_tokens|prompt_eval_count|promptTokenCount|input_tokens)"\s*:\s*(\d{1,12})/;
const USAGE = /"usage"\s*:\s*(\{(?:[^{}]|\{[^{}]*\})*\})/;

/** A request for embeddings. It is charged to the session, but is not reported to UNITARES. */
export const embedding: RequestKind<SentRequest> = {
  name: 'embeddings',
  sharedSession: 'embeddings',

  read({ target }, body) {
    const request = readModelRequest(target, body.decoded ?? Buffer.alloc(0));
    const { model, messageCount, routingModel, inputEstimate, flaw, endUser } = request;
    const otherModels = (): readonly string[] => request.otherModels();
    return {
      ...bareRequest(model, messageCount),
      generates: false,
      routingModel,
      inputEstimate,
      flaw,
      endUser,
      otherModels,
      maskingEdits: (masks) => request.maskingEdits(masks),
      edited: (edits) => request.edited(edits),
    };
  },

  admit: (exchange, input) =>
    exchange.listener.services.governor.admitEmbedding(exchange.context, {
      ...input,
      flaw: flawThatMatters(exchange),
    }),

  refuse: refuseWithError,

  async forwardAndWatch(exchange) {
    const { answer, ...ending } = await pipeReply(exchange);
    return { ...ending, facts: answer && charged(answer, exchange.request.inputEstimate) };
  },
};

/** The usage comes before or after the vectors, which may run to megabytes and are not parsed. */
function charged({ headers, edges }: NonNullable<Piped['answer']>, estimate: number): Ending['facts'] {
  const input = Number(COUNT.exec(edges)?.[1]);
  const usage = { ...NO_USAGE, input: input || estimate, estimated: !input };
  const usd = statedCost(parseObject(USAGE.exec(edges)?.[1] ?? '') ?? {});
  return {
    id: undefined,
    text: '',
    calls: [],
    usage,
    bill: withGatewayCost({ inferences: [{ usage }], usd }, headers),
  };
}
