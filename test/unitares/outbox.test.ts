import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CheckIn } from '../../src/unitares/pacing/check-in.ts';
import { Outbox } from '../../src/unitares/pacing/outbox.ts';
import { Finding, Outcome } from '../../src/unitares/pacing/records.ts';
import { TokenBucket } from '../../src/unitares/pacing/token-bucket.ts';

const [MINUTE, HOUR] = [60_000, 3_600_000];
const chat = (model = 'm') => new CheckIn({ model, messageCount: 1 }, {});
const finding = (session: string) =>
  new Finding({ session, topic: 'loop', code: 'loop', what: 'was stopped', isStop: true, facts: {}, at: 1 });
const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);
const mostWithin = (spanMs: number, times: number[]) =>
  Math.max(...times.map((start) => times.filter((time) => time >= start && time < start + spanMs).length));

/** The reports or outcomes that a message stands for, going by what the server would be sent. */
function counted(message) {
  const { response_text, detail } = message.toArguments();
  if (detail) return detail.count;
  return sum([...response_text.matchAll(/ x(\d+)/g)].map(([, count]) => Number(count))) || 1;
}

/** Sends every message that is ready, and returns them in order. */
function sendAll(outbox: Outbox, now = 0, calls = 20) {
  const sent = [];
  for (let message = outbox.next(calls, now); message; message = outbox.next(calls, now)) {
    sent.push(message);
    outbox.remove(message, now);
  }
  return sent;
}

test('whatever is added, sent or refused, each report and outcome is counted once in a small outbox', () => {
  const step = fc.record({
    verb: fc.constantFrom('chat', 'note', 'outcome', 'deliver', 'fail'),
    name: fc.nat(30).map((n) => `m${n}`),
    calls: fc.nat(5),
  });
  const property = fc.property(fc.array(step, { maxLength: 150, size: 'max' }), (steps) => {
    const outbox = new Outbox();
    let owed = 0;
    let inFlight: { message; count: number } | undefined;
    for (const { verb, name, calls } of steps) {
      if (verb === 'chat') outbox.add(chat(name), calls, 0);
      else if (verb === 'note') outbox.add(new CheckIn({ summary: name, complexity: 0.2 }, {}), calls, 0);
      else if (verb === 'outcome') outbox.add(Outcome.ofTool(name, 'ok'), calls, 0);
      if (verb !== 'deliver' && verb !== 'fail') {
        owed++;
        continue;
      }
      if (inFlight && verb === 'deliver') {
        owed -= inFlight.count;
        outbox.remove(inFlight.message, 0);
      }
      const message = outbox.next(calls, 0);
      inFlight = message && { message, count: counted(message) };
    }
    expect(sum(outbox.messages.map(counted))).toBe(owed);
    expect(outbox.messages.length).toBeLessThan(35);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test('a check-in that may have arrived is sent again as it was, even with no call left', () => {
  const outbox = new Outbox();
  const [first, awaited] = [chat('a'), chat('b')];
  outbox.add(first, 20, 0);
  const sent = [outbox.next(20, 0).toArguments()];
  awaited.isAwaited = true;
  outbox.add(awaited, 19, 0);
  sent.push(outbox.next(19, 0).toArguments());
  awaited.isAwaited = false;
  for (const model of ['c', 'd']) outbox.add(chat(model), 0, 0);

  expect(sendAll(outbox, 0, 0).map((message) => message.toArguments())).toEqual([
    ...sent,
    expect.objectContaining({ response_text: 'openai-proxy: 2 chats (c x1, d x1)' }),
  ]);
});

test('a check-in waits behind one other message at most', () => {
  const outbox = new Outbox();
  for (const tool of ['a', 'b', 'c']) outbox.add(Outcome.ofTool(tool, 'ok'), 20, 0);
  for (const message of [chat(), chat()]) outbox.add(message, 20, 0);
  const tools = sendAll(outbox).map(({ tool }) => tool);
  expect(tools).toEqual(['sync_state', 'record_result', 'sync_state', 'record_result', 'record_result']);
});

test('outcomes of more than 16 tools share one count', () => {
  const outbox = new Outbox();
  for (let n = 0; n < 100; n++) outbox.add(Outcome.ofTool(`tool${n % 50}`, 'ok'), 20, 0);
  const details = sendAll(outbox).map((message) => message.toArguments().detail);
  expect(details.slice(15)).toEqual([
    { tool_name: 'tool15', status: 'ok', count: 2 },
    { tool_name: 'other tools', status: 'ok', count: 68 },
  ]);
});

test("a finding a minute stays within the server's twenty an hour, and each one is told", () => {
  const outbox = new Outbox();
  const stored = [];
  for (let minute = 0; minute < 130; minute++) {
    const now = minute * MINUTE;
    if (minute < 120) outbox.add(finding(`s${minute}`), 20, now);
    for (const message of sendAll(outbox, now)) stored.push({ now, details: message.toArguments().details });
  }
  expect(stored.flatMap(({ details }) => details.split('\n'))).toHaveLength(120);
  const times = stored.map(({ now }) => now);
  expect(mostWithin(HOUR, times)).toBeLessThanOrEqual(20);
});

test("calls made as fast as the token bucket allows stay within the server's 60 a minute and 1,000 an hour", () => {
  const bucket = new TokenBucket();
  const times = [];
  for (let now = 0; now < HOUR + 5 * MINUTE; now += 1000) {
    while (bucket.available(now) > 0) {
      bucket.spend(now);
      times.push(now);
    }
  }
  expect([mostWithin(MINUTE, times), mostWithin(HOUR, times)]).toEqual([34, 919]);
});

test('when closing, every check-in goes before a finding, which the server might refuse', () => {
  const outbox = new Outbox();
  for (const message of [finding('a'), chat('one'), chat('two')]) outbox.add(message, 20, 0);
  const tools = [1, 2, 3].map(() => {
    const message = outbox.next(20, 0, { isClosing: true });
    outbox.remove(message, 0);
    return message.tool;
  });
  expect(tools).toEqual(['sync_state', 'sync_state', 'store_finding']);
});
