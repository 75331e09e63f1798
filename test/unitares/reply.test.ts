import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readOnboarding, readVerdict } from '../../src/unitares/transport/reply.ts';

const result = (body: unknown, isError = false) => ({
  content: [{ type: 'text', text: JSON.stringify(body) }],
  isError,
});

function outcome(value: unknown) {
  const reading = readVerdict(value);
  return reading.kind === 'verdict' ? reading.action : reading.kind;
}

test.each([
  [{ action_summary: { action: 'proceed' }, policy_evaluation: { action: 'pause' } }, 'proceed'],
  [{ action_summary: { action: 'proceed', sub_action: 'guide' } }, 'guide'],
  [{ state_summary: { action: 'pause' }, next_action: 'Keep working' }, 'block'],
  [{ raw_governance: { decision: { action: 'proceed', sub_action: 'cirs_block' } } }, 'proceed'],
  [{ raw_governance: { decision: ' Reject ' } }, 'block'],
  [{ raw_governance: { action: 'stop' } }, 'block'],
  [{ raw_governance: { enforcement: { applied: true }, policy_evaluation: { action: 'proceed' } } }, 'block'],
  [{ enforcement: { effective_action: 'proceed' }, policy_evaluation: { action: 'pause' } }, 'proceed'],
  [{ verdict: { value: 'caution' } }, 'guide'],
  [{ verdict: 'safe', recovery_hint: 'pause' }, 'proceed'],
  [{ success: false, error_code: 'AGENT_PAUSED' }, 'block'],
  [{ success: false, error_code: 'AGENT_ARCHIVED' }, 'block'],
  [{ success: false, error_code: 'RATE_LIMIT_EXCEEDED' }, 'rate_limit'],
  [{ success: false, error_type: 'loop_detected' }, 'loop'],
  [{ error: 'failed', action: 'proceed' }, 'error'],
  [{ success: true, raw_governance: { status: 'identity_required' } }, 'binding_lost'],
  [{ success: true, checkpoint: { status: 'accepted' } }, 'proceed'],
  [{ success: true, raw_governance: { checkpoint: { status: 'accepted', idempotent_replay: true } } }, 'proceed'],
  [{ success: true, checkpoint: { status: 'accepted', assessment: { status: 'not_repeated' } } }, 'proceed'],
  [{ success: true, checkpoint: { status: 'accepted' }, action_summary: { action: 'pause' } }, 'block'],
  [{ success: true, checkpoint: { status: 'accepted' }, action: 'quarantine' }, 'error'],
  [{ success: false, checkpoint: { status: 'accepted' } }, 'error'],
  [{ success: true, checkpoint: { status: 'unconfirmed' } }, 'error'],
  [{ action: 'constructor' }, 'error'],
  [{ success: true }, 'error'],
  [['proceed'], 'error'],
])('%j reads as %s', (body, expected) => {
  expect(outcome(result(body))).toBe(expected);
});

test('a result marked as an error is no verdict, whatever it says', () => {
  expect(outcome(result({ action: 'proceed' }, true))).toBe('error');
});

test('arbitrary JSON is an error, never an exception, a verdict or an identity', () => {
  const property = fc.property(fc.jsonValue(), (value) => {
    for (const reply of [value, result(value), { content: value }, result({ raw_governance: value })]) {
      expect(outcome(reply)).toBe('error');
      expect(readOnboarding(reply).kind).toBe('error');
    }
  });
  fc.assert(property, { seed: 1, numRuns: 100 });
});
