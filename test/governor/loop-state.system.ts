import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_LOOP_STATE, withSteps } from '../../src/governor/loops/loop-state.ts';
import { keyedDigest } from '../../src/governor/sessions/digest.ts';
import { bareRequest, type Turn } from '../../src/policy/facts.ts';
import { checkLoop } from '../../src/policy/loop.ts';
import { ParsedCall } from '../../src/policy/parsed-call.ts';

const LIMIT = { repeats: 3, window: 9 };
const digest = (text: string) => keyedDigest('key', text);
const requestOf = (turns: readonly Turn[]) => bareRequest('m', turns.length, turns.toReversed());

const events = fc.array(fc.constantFrom('a', 'a', 'a', 'b', 'b', 'c', 'person', 'retry'), { size: 'medium' });

test('a loop is found, live and from the recorded steps, exactly when the steps since the person spoke have one', () => {
  const property = fc.property(events, fc.constantFrom('unique', 'reused', 'absent'), (script, ids) => {
    const turns: Turn[] = [{ role: 'person', text: 'go' }];
    const recorded = new Map();
    let loopState = NO_LOOP_STATE;
    let taken = [];
    for (const [index, event] of script.entries()) {
      if (event === 'person') {
        turns.push({ role: 'assistant', text: 'Done.', calls: [] }, { role: 'person', text: `again ${index}` });
        taken = [];
      } else if (event !== 'retry') {
        const id = { unique: `call_${index}`, reused: 'call_0', absent: '' }[ids];
        turns.push({ role: 'assistant', text: '', calls: [{ id, name: event, arguments: '{}' }] });
        turns.push({ role: 'tool', results: [{ callId: id, text: 'same' }] });
        taken.push({ digest: event, call: event, tools: [event], waited: false });
      }
      const advance = withSteps(loopState, requestOf(turns), LIMIT, {
        digest,
        parse: (call) => new ParsedCall(call, { toolMap: {} }),
      });
      loopState = advance.loopState;
      if (event === 'person' || event === 'retry') {
        expect(advance.added).toEqual([]);
        continue;
      }
      recorded.set(advance.chainId, [...(recorded.get(advance.chainId) ?? []), ...advance.added]);
      const expected = checkLoop(LIMIT, taken)?.reason;
      expect(checkLoop(LIMIT, loopState.chains[0].steps)?.reason).toBe(expected);
      expect(checkLoop(LIMIT, recorded.get(advance.chainId))?.reason).toBe(expected);
    }
  });
  fc.assert(property, { seed: 20_261_225, numRuns: 300 });
});
