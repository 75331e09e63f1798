import { createHash } from 'node:crypto';
import { closeSync, constants, fstatSync, openSync, readFileSync, readlinkSync } from 'node:fs';
import { UserError } from '../base/errors.ts';
import { git, LONG_TIMEOUT_MS } from './git.ts';
import { LARGEST_FILE } from './tree.ts';

// A journal's store is a bare git repository that holds only blobs. We read and write the project's files ourselves,
// so no filter, attribute or line-end setting can change a byte.

const IDS_PER_READ = 1000;

export async function createStore(store: string): Promise<void> {
  await git(store, ['init', '--quiet', '--bare', '--template=']);
}

export function idOf(bytes: Buffer): string {
  return createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex');
}

/** Reads a file's bytes or a link's target. Fails if a link or a pipe has just replaced the file. */
export function readContent(location: string | Buffer, isLink: boolean): Buffer {
  if (isLink) return readlinkSync(location, 'buffer');
  const descriptor = openSync(location, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile() || stats.size > LARGEST_FILE) throw new UserError('a file changed while it was being read');
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export async function storeContents(store: string, contents: Iterable<Buffer>): Promise<void> {
  function* commands(): Iterable<string | Buffer> {
    for (const bytes of contents) yield* [`blob\ndata ${bytes.length}\n`, bytes];
  }
  await git(store, ['fast-import', '--quiet', '--depth=0'], { input: commands(), timeoutMs: LONG_TIMEOUT_MS });
}

export async function storedIds(store: string): Promise<Set<string>> {
  const listed = await git(store, ['cat-file', '--batch-all-objects', '--batch-check=%(objectname)']);
  return new Set(listed.toString().split('\n'));
}

/** Yields each item with its bytes, which are checked against its id. About one large file is in memory at a time. */
export async function* withContents<Item extends { readonly id: string; readonly size: number }>(
  store: string,
  items: readonly Item[],
): AsyncIterable<[Item, Buffer]> {
  const waiting = [...items];
  while (waiting.length > 0) {
    let total = 0;
    const fitting = waiting.slice(0, IDS_PER_READ).filter(({ size }) => {
      total += size;
      return total <= LARGEST_FILE;
    });
    const batch = waiting.splice(0, fitting.length || 1);
    const input = batch.map(({ id }) => `${id}\n`);
    let output = await git(store, ['cat-file', '--batch'], { input, timeoutMs: LONG_TIMEOUT_MS });
    for (const item of batch) {
      const start = output.indexOf('\n') + 1;
      const bytes = output.subarray(start, start + item.size);
      if (idOf(bytes) !== item.id) throw new UserError(`the journal's store ${store} is damaged`);
      yield [item, bytes];
      output = output.subarray(start + item.size + 1);
    }
  }
}
