// Times the masking of an agent's request, and counts the texts in which something is taken for a credential.
// `--list` prints each of those, to be read.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { findCredentials } from '../src/credentials/find.ts';
import { Masks } from '../src/credentials/masks.ts';
import { readModelRequest } from '../src/dialects/index.ts';
import { keyedDigest } from '../src/governor/sessions/digest.ts';
import { agentRequest } from './proxy/conversation.ts';

const ROUNDS = 600;
const SOURCE_FILE = /\.(?:[cm]?[jt]sx?|json|md|ya?ml|py|sh)$/;
const isListing = process.argv.includes('--list');

function* stringsIn(value: unknown): Iterable<string> {
  if (typeof value === 'string') yield value;
  else if (typeof value === 'object' && value !== null) for (const each of Object.values(value)) yield* stringsIn(each);
}

/** Each message, call and result. A text of a few letters, such as a role, would only flatter the rate. */
function* recordedTexts(folder: string): Iterable<string> {
  for (const name of readdirSync(folder).filter((each) => each.endsWith('.jsonl.gz'))) {
    const lines = gunzipSync(readFileSync(join(folder, name)))
      .toString()
      .trim()
      .split('\n');
    for (const line of lines) yield* [...stringsIn(JSON.parse(line))].filter((text) => text.length > 20);
  }
}

function* sourceFiles(): Iterable<string> {
  for (const entry of readdirSync('node_modules', { recursive: true, withFileTypes: true })) {
    if (entry.isFile() && SOURCE_FILE.test(entry.name)) yield readFileSync(join(entry.parentPath, entry.name), 'utf8');
  }
}

function measure(title: string, texts: Iterable<string>): void {
  const values = new Set<string>();
  let [count, marked, characters, ms] = [0, 0, 0, 0];
  for (const text of texts) {
    const startedAt = performance.now();
    const found = findCredentials(text);
    ms += performance.now() - startedAt;
    count++;
    characters += text.length;
    if (found.length > 0) marked++;
    for (const { kind, start, end } of found) {
      const value = text.slice(start, end);
      const shown = `${text.slice(Math.max(0, start - 40), start)}«${value.slice(0, 60)}»`;
      if (isListing && !values.has(value)) console.log(`  ${kind}: ${JSON.stringify(shown)}`);
      values.add(value);
    }
  }
  const rate = `${((1000 * marked) / count).toFixed(2)} in 1,000`;
  const speed = `${(characters / 1000 / ms).toFixed(0)} MB/s`;
  console.log(`${title}: ${marked} of ${count} texts marked (${rate}), ${values.size} different values, ${speed}`);
}

async function time(title: string, change: (body: string, step: number) => string): Promise<void> {
  const bodyAt = agentRequest('tiny', 200, 405_000);
  const times: number[] = [];
  for (let step = 0; step < ROUNDS; step++) {
    const request = readModelRequest({ path: '/', query: '' }, Buffer.from(change(String(bodyAt(step)), step)));
    const startedAt = performance.now();
    request.edited(await request.maskingEdits(new Masks((value) => keyedDigest('', value))));
    times.push(performance.now() - startedAt);
  }
  console.log(`${title}: median ${(1000 * (times.sort((a, b) => a - b)[ROUNDS / 2] ?? 0)).toFixed(0)} µs`);
}

await time('405 KB agent request', (body) => body);
await time('the same, with a credential', (body) => body.replace('step 7', 'DB_PASSWORD=hunter2024'));
await time('the same, with a new history', (body, step) => body.replace('tiny', `tiny${step}`));
const reference = process.env.UHAA_REFERENCE;
if (reference) measure('recorded runs', recordedTexts(join(reference, 'runs')));
measure('node_modules', sourceFiles());
