import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode } from '../base/errors.ts';
import { replaceFile } from '../base/files.ts';

const MAX_SAVED = 10_000;
const FILE_NAME = /^(\d{4}-\d\d-\d\d)T(\d\d)(\d\d)(\d\d\.\d{3})Z-\w+\.json$/;

/** The fields from which a certificate's file name is made. */
interface Filed {
  readonly session: { readonly id: string };
  readonly stoppedAt: number;
}

/** Saves a certificate as JSON, whole or not at all, and returns the file's path. */
export function saveCertificate(home: string, certificate: Filed): string {
  const stamp = new Date(certificate.stoppedAt).toISOString().replaceAll(':', '');
  const file = join(folderIn(home), `${stamp}-${certificate.session.id.replace(/\W/g, '_')}.json`);
  // A serving proxy must not wait for the disk, and the ledger can give the certificate again.
  replaceFile(file, `${JSON.stringify(certificate, null, 2)}\n`, { flush: false });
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
