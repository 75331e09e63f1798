import { lstatSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describeError, UserError } from '../../base/errors.ts';
import { replaceFile } from '../../base/files.ts';
import { YamlFile } from './yaml-list.ts';

/** Rejects a symbolic link. Replacing it would break the link, and writing through it would change another file. */
export function refuseLink(path: string): void {
  if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) {
    throw new UserError(
      `${path} is a symbolic link, so it was not changed; replace the link with what it points to, and try again`,
    );
  }
}

/** Rejects another user's file. If root wrote private files into a user's Hermes home, Hermes could not read them. */
export function refuseOthers(path: string): void {
  const owner = statSync(path, { throwIfNoEntry: false })?.uid;
  if (owner !== undefined && owner !== process.getuid?.()) {
    throw new UserError(`${path} belongs to another user (uid ${owner}); run this as the user that runs Hermes`);
  }
}

/** Reads a file that is about to be edited. A missing file reads as empty. */
export function readText(file: string): string {
  if (!lstatSync(file, { throwIfNoEntry: false })) return '';
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new UserError(`${file} cannot be read (${describeError(error)}); check its owner and permissions`);
  }
  const text = bytes.toString();
  if (bytes.includes(0) || !bytes.equals(Buffer.from(text))) {
    throw new UserError(`${file} is not UTF-8 text, so Hermes cannot read it either; save it as UTF-8`);
  }
  return text;
}

export function configFileIn(hermesHome: string): string {
  return join(hermesHome, 'config.yaml');
}

export function readConfig(hermesHome: string): YamlFile {
  const file = configFileIn(hermesHome);
  const text = readText(file);
  if (/\r(?!\n)/.test(text)) throw new UserError(`${file} has lines that end in CR alone; save it with LF or CRLF`);
  return new YamlFile(text, file);
}

/** Writes Hermes's configuration. Hermes takes no lock on it, so this first checks that the file has not changed. */
export function writeConfig(hermesHome: string, before: YamlFile, after: YamlFile): string[] {
  const file = configFileIn(hermesHome);
  if (readText(file) !== before.text) throw new UserError(`${file} was saved by another program just now; try again`);
  return writeChanged({ [file]: after.text });
}

/** Writes the files that differ, in the order given, and returns their names. */
export function writeChanged(contents: Readonly<Record<string, string>>): string[] {
  const isSame = (file: string, content: string): boolean =>
    lstatSync(file, { throwIfNoEntry: false }) ? readFileSync(file, 'utf8') === content : content === '';
  const changed = Object.entries(contents).filter(([file, content]) => !isSame(file, content));
  for (const [file, content] of changed) replaceFile(file, content);
  return changed.map(([file]) => file);
}
