import {
  chmodSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  realpathSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { UserError } from '../base/errors.ts';
import { PRIVATE_FILE, PRIVATE_FOLDER } from '../base/files.ts';
import type { Entry } from './tree.ts';

// Everything that undo writes goes through `inParentOf`.

const DRAFT = `.uhaa-undo-${process.pid}.tmp`;

/** Whether this is a temporary file left by an interrupted undo. */
export function isDraft(path: string): boolean {
  return /(?:^|\/)\.uhaa-undo-\d+\.tmp$/.test(path);
}

/** Makes a change in the folder that holds `location`. Throws if that folder's path passes through a symbolic link. */
export function inParentOf(location: Buffer, change: (draft: Buffer) => void): void {
  const parent = location.subarray(0, Math.max(1, location.lastIndexOf('/')));
  if (!realpathSync.native(parent, 'buffer').equals(parent)) {
    throw new UserError(`${parent} now leads through a link; remove the link and undo again`);
  }
  const { mode, uid } = lstatSync(parent);
  const isLocked = (mode & 0o200) === 0 && uid === process.getuid?.();
  if (isLocked) chmodSync(parent, mode | 0o200);
  try {
    change(Buffer.concat([parent, Buffer.from(`/${DRAFT}`)]));
  } finally {
    if (isLocked) chmodSync(parent, mode);
  }
}

/** Replaces a file atomically. A rename never writes through a symbolic or a hard link. */
export function replaceWith(location: Buffer, makeDraft: (draft: Buffer) => void): void {
  inParentOf(location, (draft) => {
    try {
      makeDraft(draft);
      renameSync(draft, location);
    } finally {
      rmSync(draft, { force: true });
    }
  });
}

export function writeEntry(location: Buffer, entry: Entry, bytes: Buffer): void {
  replaceWith(location, (draft) => {
    if (entry.kind === 'link') symlinkSync(bytes, draft);
    else writeFileSync(draft, bytes, { flag: 'wx', mode: PRIVATE_FILE });
    setOwnerAndMode(draft, entry);
  });
}

/** Creates a folder that only its owner can open. The caller sets the final mode. */
export function makeFolder(location: Buffer): void {
  inParentOf(location, () => mkdirSync(location, PRIVATE_FOLDER));
}

export function setOwnerAndMode(location: Buffer, { owner, mode }: Entry): void {
  try {
    if (owner) lchownSync(location, ...owner);
  } catch {
    // Only root can give a file to someone else, so it stays ours.
  }
  if (mode !== undefined && !lstatSync(location).isSymbolicLink()) chmodSync(location, mode);
}
