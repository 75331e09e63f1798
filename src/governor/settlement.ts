import { asObject, parseJson } from '../base/json.ts';
import { recordedName } from '../base/text.ts';
import { mappingOf } from '../guard/actions/recognise.ts';
import type { Action, OfferedTool } from '../guard/actions/types.ts';
import { capsDollars } from '../policy/budget.ts';
import type { Refusal } from '../policy/decision.ts';
import { NO_USAGE, type ReplyFacts, type RequestFacts, type ToolCall } from '../policy/facts.ts';
import type { Digest } from '../policy/marks.ts';
import type { CallRecord, RequestRecord } from '../store/types.ts';
import type { PriceContext, Pricing } from './budgets/pricing.ts';
import type { TraceHeaders } from './events.ts';
import type { SessionContext } from './sessions/context.ts';

/** What the caller knows about how a request ended. */
export interface Settlement
  extends Pick<RequestRecord, 'at' | 'dialect' | 'upstream' | 'firstByteMs' | 'status' | 'outcome'> {
  readonly request: RequestFacts;
  readonly route?: string | null | undefined;
  readonly traceHeaders?: TraceHeaders;
  /** Unset if no upstream was chosen. */
  readonly priceContext: PriceContext | undefined;
  /** As much of the reply as had arrived. Unset if the request never reached a model. */
  readonly reply: Pick<ReplyFacts, 'id' | 'text' | 'calls' | 'hasMedia' | 'usage' | 'bill'> | undefined;
  readonly refusal?: Refusal | undefined;
}

const CALLS_RECORDED = 64;
const TOOLS_RECORDED = 256;
const ARGUMENTS_RECORDED = 8;

export function callRecords(context: SessionContext, calls: readonly ToolCall[], digest: Digest): CallRecord[] {
  const records: CallRecord[] = [];
  const names = new Set<string>();
  for (const parsed of calls.map((call) => context.parse(call))) {
    for (const action of parsed.actions) {
      // After the first calls, one of each further tool is enough, since replay judges their names.
      if (records.length >= CALLS_RECORDED && (names.has(action.name) || names.size >= TOOLS_RECORDED)) continue;
      names.add(action.name);
      const mark = parsed.markOf(action, calls.length, digest);
      const isKnown = action.kind && !mappingOf(action.name, context.client.policy.toolMap);
      const texts = isKnown ? undefined : textArguments(action, context.offered?.(action.name));
      records.push({ name: mark.name, digest: mark.digest, kind: action.kind ?? null, arguments: texts });
    }
  }
  return records;
}

/**
 * The names of a call's text arguments, for `uhaa coverage`. A model can put any text in a key, so only short, declared
 * keys count.
 */
function textArguments(action: Action, tool: OfferedTool | undefined): string[] {
  const declared = Object.keys(tool?.parameters ?? {});
  const isName = (key: string): boolean =>
    /^[\w-]{1,32}$/.test(key) && (declared.length === 0 || declared.includes(key));
  return Object.entries(asObject(parseJson(action.arguments)))
    .flatMap(([key, value]) => (typeof [value].flat()[0] === 'string' && isName(key) ? key : []))
    .slice(0, ARGUMENTS_RECORDED);
}

export function rowOf(
  context: SessionContext,
  { at, dialect, route, upstream, firstByteMs, status, outcome, request, priceContext, reply, refusal }: Settlement,
  { calls, mark, endedAt }: Pick<RequestRecord, 'calls' | 'mark'> & { readonly endedAt: number },
  pricing: Pick<Pricing, 'cost'>,
): RequestRecord {
  const { session, lineage, client, model = '', servedModel = '' } = context;
  const usage = reply?.usage ?? NO_USAGE;
  const charge =
    priceContext &&
    pricing.cost([servedModel, model], priceContext, reply?.bill ?? { inferences: [{ usage }] }, capsDollars(client));
  return {
    at,
    session: session.id,
    ancestors: lineage.slice(1).map(({ id }) => id),
    client: client.name,
    user: context.user,
    dialect,
    route: route ?? null,
    upstream,
    model: recordedName(model),
    servedModel: recordedName(servedModel) || null,
    messageCount: request.messageCount,
    usage: charge?.isEstimate ? { ...usage, estimated: true } : usage,
    usd: charge ? charge.usd : 0,
    firstByteMs,
    durationMs: endedAt - at,
    status,
    outcome,
    refusal: refusal && !refusal.standIn ? refusal.code : null,
    ungoverned: context.ungoverned,
    calls,
    steps: context.steps,
    repetition: context.repetition,
    mark,
  };
}
