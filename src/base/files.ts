import { chmodSync, linkSync, mkdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorCode } from './errors.ts';

export const PRIVATE_FOLDER = 0o700;
export const PRIVATE_FILE = 0o600;

/** Returns undefined if the file does not exist, as when another process has just removed it. */
export function unlessMissing<Result>(useFile: () => Result): Result | undefined {
  try {
    return useFile();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/**
 * Replaces a file atomically. An existing file keeps its permissions, and a new one is private. With `flush: false` the
 * write does not wait for the disk, so a power cut may lose it.
 */
export function replaceFile(file: string, content: string, { flush = true } = {}): void {
  withDraft(file, content, flush, (draft) => {
    chmodSync(draft, statSync(file, { throwIfNoEntry: false })?.mode ?? PRIVATE_FILE);
    renameSync(draft, file);
  });
}

/** Creates a private file atomically, unless it already exists. */
export function createOnce(file: string, content: string): void {
  withDraft(file, content, true, (draft) => {
    try {
      linkSync(draft, file);
    } catch (error) {
      if (errorCode(error) === 'EEXIST') return;
      // Some file systems have no hard links.
      if (errorCode(error) !== 'EPERM' && errorCode(error) !== 'ENOTSUP') throw error;
      writeFileSync(file, content, { mode: PRIVATE_FILE, flag: 'wx' });
    }
  });
}

function withDraft(file: string, content: string, flush: boolean, publish: (draft: string) => void): void {
  mkdirSync(dirname(file), { recursive: true, mode: PRIVATE_FOLDER });
  // `node:crypto` is avoided because the Hermes hook imports this file, and loading it would slow every tool call.
  const draft = `${file}.${Math.random().toString(36).slice(2)}.tmp`;
  try {
    writeFileSync(draft, content, { mode: PRIVATE_FILE, flush });
    publish(draft);
  } finally {
    rmSync(draft, { force: true });
  }
}
