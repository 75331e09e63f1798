import { randomUUID } from 'node:crypto';
import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode } from '../base/errors.ts';
import { PRIVATE_FILE, PRIVATE_FOLDER } from './home.ts';

const MAX_SAVED = 10_000;
const FILE_NAME = /^(\d{4}-\d\d-\d\d)T(\d\d)(\d\d)(\d\d\.\d{3})Z-\w+\.json$/;

/** What names a certificate's file. */
interface Filed {
  readonly session: { readonly id: string };
  readonly stoppedAt: number;
}

/** Saves a certificate as JSON, whole or not at all, and returns the file's path. */
export async function saveCertificate(home: string, certificate: Filed): Promise<string> {
  const folder = folderIn(home);
  const stamp = new Date(certificate.stoppedAt).toISOString().replaceAll(':', '');
  const file = join(folder, `${stamp}-${certificate.session.id.replace(/\W/g, '_')}.json`);
  const draft = `${file}.${randomUUID()}.tmp`;
  await mkdir(folder, { recursive: true, mode: PRIVATE_FOLDER });
  try {
    await writeFile(draft, `${JSON.stringify(certificate, null, 2)}\n`, { mode: PRIVATE_FILE });
    await rename(draft, file);
  } finally {
    await rm(draft, { force: true });
  }
  return file;
}

/** Deletes the certificates of stops before a time, and all but the newest ten thousand. Other files stay. */
export async function pruneCertificates(home: string, before: number): Promise<void> {
  const folder = folderIn(home);
  const names = await readdir(folder).catch((error: unknown) => {
    if (errorCode(error) === 'ENOENT') return [];
    throw error;
  });
  const saved = names.filter((name) => FILE_NAME.test(name)).sort();
  for (const [index, name] of saved.entries()) {
    const stoppedAt = Date.parse(name.replace(FILE_NAME, '$1T$2:$3:$4Z'));
    if (stoppedAt >= before && saved.length - index <= MAX_SAVED) return;
    await rm(join(folder, name), { force: true });
  }
}

function folderIn(home: string): string {
  return join(home, 'certificates');
}
