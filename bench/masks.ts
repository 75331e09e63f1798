// Counts the texts in which the finder of credentials marks something. `--list` prints each mark, to be read.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { findCredentials } from '../src/credentials/find.ts';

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

const reference = process.env.UHAA_REFERENCE;
if (reference) measure('recorded runs', recordedTexts(join(reference, 'runs')));
measure('node_modules', sourceFiles());
