import { isObject, parseObject } from '../../base/json.ts';
import { judgeCall } from '../../guard/index.ts';
import type { GuardPlace, GuardSettings } from '../../guard/types.ts';

/** The two replies that every version of Hermes understands. */
export type HookReply = Record<string, never> | { readonly action: 'block'; readonly message: string };

/** Python accepts these values from a model and passes them on to the hook, although they are not valid JSON. */
const NOT_NUMBERS = /(?<=[:,[] ?)(?:NaN|-?Infinity)(?=[,\]}])/g;

/** Answers one `pre_tool_call` payload. */
export function answerCall(input: string, settings: GuardSettings, place: GuardPlace, failClosed: boolean): HookReply {
  const payload = parseObject(input) ?? parseObject(input.replace(NOT_NUMBERS, 'null')) ?? {};
  const { hook_event_name: event = 'pre_tool_call', tool_name: name, tool_input: args, cwd } = payload;
  if (typeof event === 'string' && event !== 'pre_tool_call') return {};
  if (typeof name !== 'string' || !isObject(args)) return failure('Its input is not a tool call.', failClosed);

  const where = { ...place, cwd: typeof cwd === 'string' ? cwd : undefined };
  const verdict = judgeCall({ name, arguments: args }, settings, where);
  if (verdict.verdict === 'pass') return {};
  if (verdict.verdict === 'unanalysed') return failure(verdict.reason, failClosed);
  const { guard, reason, saferWay } = verdict;
  const wayOut = guard === 'self-protection' ? '' : ' An operator can allow it with `uhaa hook hermes nap`.';
  return block(`The ${guard} guard blocked this call. ${reason} ${saferWay}${wayOut} (guard_block)`);
}

export function failure(why: string, failClosed: boolean): HookReply {
  if (!failClosed) return {};
  const wayOut = 'An operator can look into it with `uhaa hook hermes status`.';
  return block(
    `The hook could not judge this call, and blocks it because it fails closed. ${why} ${wayOut} (governance_unavailable)`,
  );
}

function block(text: string): HookReply {
  return { action: 'block', message: `[uhaa] ${text}` };
}
