import { asList, asObject, asString, isObject, type Json, parseJson } from '../../base/json.ts';
import type { Verdict } from '../types.ts';

export interface VerdictReply {
  readonly kind: 'verdict';
  readonly action: Verdict['action'];
  readonly reason: string | undefined;
  /** Set when the identity was stopped already, in which case the server records nothing. */
  readonly held?: 'paused' | 'archived';
  /** The UUID that the server filed the check-in under, if the reply gives it. */
  readonly filedUnder?: string | undefined;
}

export interface CallFailure {
  readonly kind: 'unreachable' | 'rate_limit' | 'loop' | 'binding_lost' | 'error';
  readonly reason: string;
  /** The server kept the check-in, so sending it again would count it twice. */
  readonly recorded?: boolean;
  /** Whether the failure is temporary, so that the same call may work later. */
  readonly isPassing?: boolean;
}

export interface Onboarded {
  readonly kind: 'onboarded';
  readonly uuid: string;
  readonly binding: string;
}

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const HOLDS = new Map<unknown, 'paused' | 'archived'>([
  ['AGENT_PAUSED', 'paused'],
  ['AGENT_ARCHIVED', 'archived'],
]);
const PASSING_CODES: readonly unknown[] = ['AGENT_PAUSED', 'LOCK_TIMEOUT', 'CONNECTION_ERROR', 'TIMEOUT'];
/** After these errors the server has the check-in. A conflict means that it has one with the same key. */
const RECORDED_CODES: readonly unknown[] = ['CHECKPOINT_ASSESSMENT_FAILED', 'CHECKPOINT_KEY_CONFLICT'];
const ACTIONS = new Map<unknown, Verdict['action']>([
  ...['pause', 'reject', 'block', 'stop'].map((word) => [word, 'block'] as const),
  ...['guide', 'caution'].map((word) => [word, 'guide'] as const),
  ...['proceed', 'approve', 'continue', 'safe'].map((word) => [word, 'proceed'] as const),
]);

/** Reads the result of a check-in, in any response mode. Free text and errors are never taken as a verdict. */
export function readVerdict(result: unknown): VerdictReply | CallFailure {
  const { top, body } = unwrap(result);
  const held = HOLDS.get(top.error_code);
  if (held) return { kind: 'verdict', action: 'block', reason: firstText(top.error), held };
  const failure = readFailure(result);
  if (failure) return failure;

  // The server refuses a paused identity before it accepts a check-in. So an accepted one is not held, even if it has
  // no verdict because assessment is off or because the server already had it.
  const word = finalAction(top, body) ?? (isAccepted(top, body) ? 'proceed' : '');
  const action = ACTIONS.get(word.toLowerCase());
  if (!action) return { kind: 'error', reason: 'its reply held no verdict', recorded: true };
  const parts = [top.action_summary, top.state_summary, body.decision, body, body.policy_evaluation];
  const guided = firstText(...parts.map((part) => asObject(part).sub_action))?.toLowerCase() === 'guide';
  return {
    kind: 'verdict',
    action: action === 'proceed' && guided ? 'guide' : action,
    reason: firstText(
      ...[top.action_summary, body.decision, body.policy_evaluation].map((part) => asObject(part).reason),
      asObject(body.verdict).meaning,
    ),
    filedUnder: typeof body.agent_id === 'string' && UUID.test(body.agent_id) ? body.agent_id : undefined,
  };
}

export function readOnboarding(result: unknown): Onboarded | CallFailure {
  const failure = readFailure(result);
  if (failure) return { kind: 'error', reason: failure.reason };
  const { top, body } = unwrap(result);
  const uuid = firstText(top.agent_uuid, top.uuid, body.uuid);
  const binding = firstText(top.client_session_id, body.client_session_id);
  return uuid && binding ? { kind: 'onboarded', uuid, binding } : { kind: 'error', reason: 'it gave no identity' };
}

/** The refusal in any tool's result. Most have `isError: false`, and a lost binding even has `success: true`. */
function readFailure(result: unknown): CallFailure | undefined {
  const { text, isReadable, top, body } = unwrap(result);
  const isError = asObject(result).isError === true;
  // The tool ran and named no error, so to send the call again would only repeat it.
  if (!isError && !isReadable) return { kind: 'error', reason: 'its reply could not be read', recorded: true };
  if (isError || top.success === false || top.error) {
    const reason = firstText(top.error, isError && text) ?? 'it refused the call';
    if (top.error_type === 'loop_detected') return { kind: 'loop', reason };
    if (top.error_code === 'RATE_LIMIT_EXCEEDED') return { kind: 'rate_limit', reason };
    if (RECORDED_CODES.includes(top.error_code) || isAccepted(top, body))
      return { kind: 'error', reason, recorded: true };
    // Findings have a limit of their own, with no code.
    const isPassing = PASSING_CODES.includes(top.error_code) || /rate limit/i.test(reason);
    return { kind: 'error', reason, ...(isPassing && { isPassing }) };
  }
  if (body.status === 'identity_required' || body.rollout_flag) {
    if (asObject(body.surface_context ?? top.surface_context).identity_resolution === 'failed') {
      return { kind: 'error', reason: 'it could not look this identity up', isPassing: true };
    }
    return { kind: 'binding_lost', reason: 'it no longer knows this identity' };
  }
  return undefined;
}

/** Reads the result of any call but a check-in. The result of storing a finding includes the finding's id. */
export function readReceipt(result: unknown): CallFailure | { readonly kind: 'done'; readonly id: string | undefined } {
  const { top, body } = unwrap(result);
  return readFailure(result) ?? { kind: 'done', id: firstText(body.discovery_id, top.discovery_id) };
}

function isAccepted(top: Json, body: Json): boolean {
  return asObject(top.checkpoint ?? body.checkpoint).status === 'accepted';
}

/** From the most to the least authoritative: a policy's recommendation counts only where nothing says what was done. */
function finalAction(top: Json, body: Json): string | undefined {
  const enforcement = asObject(body.enforcement);
  return firstText(
    asObject(top.action_summary).action,
    asObject(top.state_summary).action,
    asObject(body.decision).action,
    body.decision,
    body.action,
    enforcement.applied === true && 'pause',
    enforcement.effective_action,
    asObject(body.policy_evaluation).action,
    asObject(body.verdict).value,
    body.verdict,
  );
}

/** A result is JSON in a text block. Newer tool names wrap the older tool's reply in `raw_governance`. */
function unwrap(result: unknown): { text: unknown; isReadable: boolean; top: Json; body: Json } {
  const blocks = asList(asObject(result).content).map(asObject);
  const text = blocks.find((block) => block.type === 'text')?.text;
  const parsed = parseJson(asString(text));
  const top = asObject(parsed);
  return { text, isReadable: isObject(parsed), top, body: isObject(top.raw_governance) ? top.raw_governance : top };
}

function firstText(...values: unknown[]): string | undefined {
  return values.find((value): value is string => typeof value === 'string' && value.trim() !== '')?.trim();
}
