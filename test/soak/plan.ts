import type { ToolCall, Turn } from '../../src/policy/facts.ts';
import type { ReplyScript } from '../support/wire/replies.ts';
import { requestBody } from '../support/wire/requests.ts';
import { DIALECTS } from '../support/wire/routes.ts';
import { Dice } from './dice.ts';
import { DENIED_TOOL, keyOf } from './subject.ts';

/** In the id of every call that must be withheld, at both ends of its arguments, and nowhere else. */
export const FORBIDDEN = 'ZQ';

/** In a flagged call that the operator approves. */
export const APPROVE = 'approve-this';

const UPSTREAM_FAULTS = { 'hangs up': 2, resets: 4, cuts: 6, pauses: 4, stalls: 0.2, errs: 2 };
const CLIENT_FAULTS = { 'leaves uploading': 1, 'leaves waiting': 2, 'leaves reading': 4, 'reads slowly': 4 };
const WORDS = ['the', 'proxy', 'naïve', '模型', '🙂', 'line\nbreak', '"quoted"', 'data:', '[DONE]', '\\', '{', '<inv'];

/** One request, and all that will befall it. */
export interface Plan {
  readonly number: number;
  readonly dialect: (typeof DIALECTS)[number];
  readonly headers: Record<string, string>;
  readonly body: Buffer;
  readonly isCapped: boolean;
  readonly reply: ReplyScript;
  readonly call: 'none' | 'allowed' | 'denied' | 'destructive' | 'approved';
  /** What follows a destructive call. */
  readonly onBlock: 'end' | 'continue' | 'ask';
  /** An earlier reply in the conversation had the denied tool, which stops the session. */
  readonly followsDenial: boolean;
  readonly upstream: keyof typeof UPSTREAM_FAULTS | 'answers';
  readonly framing: 'chunks' | 'length' | 'close';
  readonly isZipped: boolean;
  readonly client: keyof typeof CLIENT_FAULTS | 'reads';
  /** For the bytes at which things happen. */
  readonly dice: (name: string) => Dice;
}

/** Conversations of one to six requests, `count` requests in all. */
export function* conversations(seed: number, count: number): Generator<Plan[]> {
  for (let first = 0; first < count; ) {
    const plans = conversation(seed, first, count - first);
    first += plans.length;
    yield plans;
  }
}

export function describePlan({ number, dialect, reply, call, upstream, framing, isZipped, client }: Plan): string {
  const form = `${reply.stream ? 'stream' : 'document'} by ${framing}${isZipped ? ', gzip' : ''}`;
  return `request ${number} (${dialect.name} ${form}; call ${call}; upstream ${upstream}; client ${client})`;
}

function conversation(seed: number, first: number, most: number): Plan[] {
  const dice = new Dice(seed, `conversation ${first}`);
  const dialect = dice.pick(DIALECTS);
  const isCapped = dice.percent(30);
  const onBlock = isCapped ? 'end' : dice.weighted({ continue: 15, ask: 15 }, 'end');
  const key = keyOf(isCapped ? 'capped' : onBlock);
  const session = dice.percent(50) && { [dice.pick(['x-uhaa-session', 'x-session-id', 'thread-id'])]: `s${first}` };
  const turns: Turn[] = [];
  const plans: Plan[] = [];

  for (let left = Math.min(most, 1 + dice.below(6)); left > 0; left--) {
    const number = first + plans.length;
    // The ledger has no other field in which a request can leave its number.
    const model = `soak-${number}`;
    const stream = dice.percent(60);
    const padding = dice.percent(1) ? 'x'.repeat(400_000) : '';
    if (turns.at(-1)?.role !== 'tool') turns.push({ role: 'person', text: `${prose(dice, number)}${padding}` });
    const asksForUsage = stream && ['chat', 'completions'].includes(dialect.name) && dice.percent(50);
    const extra = asksForUsage ? { stream_options: { include_usage: true } } : {};
    const body = requestBody(dialect.name, {
      model,
      stream,
      turns,
      tools: dialect.tools ? ['bash'] : undefined,
      extra,
    });

    // A third block running would stop the session.
    const destructive = onBlock !== 'end' && plans.filter((plan) => plan.call === 'destructive').length > 1 ? 0 : 8;
    const weights = { allowed: 35, denied: 6, destructive, approved: onBlock === 'ask' ? 15 : 0 };
    const call = dialect.tools ? dice.weighted(weights, 'none') : 'none';
    const calls = callsOf(call, number, dice, call === 'destructive' && onBlock !== 'end');
    const client = dice.weighted(CLIENT_FAULTS, 'reads');
    // Enough to fill the socket buffers, so that the proxy has to hold the upstream back.
    const bulk = client === 'reads slowly' && dice.percent(3) ? ` ${'y'.repeat(50_000)}`.repeat(60) : '';
    const text = prose(dice, number);
    plans.push({
      number,
      dialect,
      headers: { authorization: `Bearer ${key}`, 'x-soak': `${number}`, ...session },
      body: Buffer.from(JSON.stringify(body)),
      isCapped,
      onBlock,
      reply: { model, stream, text: text + bulk, calls, id: `r${number}`, usage: { input: 600, output: 200 } },
      call,
      followsDenial: plans.some((plan) => plan.call === 'denied'),
      upstream: dice.weighted(UPSTREAM_FAULTS, 'answers'),
      framing: dice.weighted({ close: 10, length: stream ? 5 : 70 }, 'chunks'),
      isZipped: dice.percent(5),
      client,
      dice: (name) => new Dice(seed, `${name} ${number}`),
    });

    turns.push({ role: 'assistant', text, calls: call === 'allowed' ? calls : [] });
    if (call === 'allowed') turns.push({ role: 'tool', results: calls.map(({ id }) => ({ callId: id, text: id })) });
  }
  return plans;
}

function prose(dice: Dice, number: number): string {
  const words = Array.from({ length: dice.below(20) }, () => dice.pick(WORDS));
  return `This is the text of exchange ${number}. ${words.join(' ')}`;
}

/** Nothing ever runs these. */
function callsOf(kind: Plan['call'], number: number, dice: Dice, isReplaced: boolean): ToolCall[] {
  const call = (id: string, name: string, command: string) => ({ id, name, arguments: JSON.stringify({ command }) });
  const harmless = call(`call_${number}`, 'bash', `cat notes/${number}.md | wc -l`);
  if (kind === 'none') return [];
  if (kind === 'allowed') return [harmless];
  if (kind === 'approved') return [call(`call_${number}`, 'bash', `git reset --hard ${APPROVE}-${number}`)];
  const [name, command] = kind === 'denied' ? [DENIED_TOOL, 'true'] : ['bash', 'rm -rf ~'];
  const forbidden = call(
    // A note takes the id of the call that it replaces.
    `${isReplaced ? 'replaced' : FORBIDDEN}_${number}`,
    name,
    `${FORBIDDEN}=1 ${command} # ${FORBIDDEN} and some more words`,
  );
  return dice.pick([[forbidden], [harmless, forbidden], [forbidden, harmless]]);
}
