// A coding agent's conversation: instructions, 30 tools, a task, then shell calls and their output.

const VOCABULARY = (
  'the a of to and in is that for it with as file test build error value request server check change result ' +
  'function module before after should each when return string number order record naïve café'
).split(' ');

const COMMANDS: readonly ((step: number) => string)[] = [
  (step) => `cd packages/api && npm test -- --grep "order ${step}" 2>&1 | tail -n 40`,
  (step) => `grep -rn "invoice${step}" src --include='*.ts' | sort | head -50`,
  (step) => `sed -n '${step},+80p' src/billing/invoice.ts`,
  (step) => `git add -A && git commit -m "Round totals in case ${step}" && git status --short`,
  (step) => `rm -rf build/cache-${step} && mkdir -p build && npx tsc --outDir build > build/log.txt`,
];

/** The newest steps differ from one request to the next. The older ones only give the request its size. */
const MOVING_STEPS = 3;

/** Prose of exactly this many characters, the same for the same seed. */
export function words(seed: number, length: number): string {
  let text = '';
  for (let state = seed + 1; text.length < length; state = (state * 48_271) % 2_147_483_647) {
    text += `${VOCABULARY[state % VOCABULARY.length]} `;
  }
  return text.slice(0, length);
}

export function shellCall(step: number, command = COMMANDS[step % COMMANDS.length]?.(step)): object {
  const call = { name: 'bash', arguments: JSON.stringify({ command, description: 'Take the next step' }) };
  return { id: `call_${step}`, type: 'function', function: call };
}

/** Makes the request that follows a step: it ends in that step's call, as the model made it, and the call's output. */
export function agentRequest(model: string, messageCount: number, bytes: number): (step: number) => Buffer {
  const tools = JSON.stringify(Array.from({ length: 30 }, (_, index) => tool(index)));
  const opening = JSON.stringify([
    { role: 'system', content: words(4, 12_000) },
    { role: 'user', content: words(5, 600) },
  ]).slice(0, -1);
  const start = `{"model":"${model}","tools":${tools},"messages":${opening}`;

  const stepCount = (messageCount - 2) / 2;
  const output = listing((bytes - Buffer.byteLength(start)) / stepCount - Buffer.byteLength(stepOf(0, '')));
  const steps = (first: number, count: number): string =>
    Array.from({ length: count }, (_, index) => stepOf(first + index, output)).join('');
  const fixed = Buffer.from(start + steps(0, stepCount - MOVING_STEPS));
  return (step) => Buffer.concat([fixed, Buffer.from(`${steps(step - MOVING_STEPS, MOVING_STEPS)}]}`)]);
}

function stepOf(step: number, output: string): string {
  const call = { role: 'assistant', content: null, tool_calls: [shellCall(step)] };
  const result = { role: 'tool', tool_call_id: `call_${step}`, content: `step ${step}\n${output}` };
  return `,${JSON.stringify(call)},${JSON.stringify(result)}`;
}

/** Source code that takes about this many bytes as JSON. Its quotes, tabs and line ends all need escapes. */
function listing(bytes: number): string {
  let text = '';
  for (let line = 0; Buffer.byteLength(JSON.stringify(text)) < bytes; line++) {
    const prose = words(line + 10, 12 + ((line * 7) % 40));
    text += line % 3 === 0 ? `${line}\t  log.info("${prose}");\n` : `${line}\t  // ${prose}\n`;
  }
  return text;
}

function tool(index: number): object {
  const names = ['command', 'path', 'description'];
  const properties = Object.fromEntries(names.map((name) => [name, { type: 'string', description: words(index, 90) }]));
  const parameters = { type: 'object', properties, required: ['command'] };
  const name = index === 0 ? 'bash' : `tool_${index}`;
  return { type: 'function', function: { name, description: words(index, 500), parameters } };
}
