import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { replaceFile } from '../../base/files.ts';
import { parseObject } from '../../base/json.ts';

export const NAP_MS = 10 * 60_000;

export function napFile(uhaaHome: string): string {
  return join(uhaaHome, 'hermes', 'nap.json');
}

/** Turns the hook off for `NAP_MS`, and returns the time at which it comes back on. */
export async function startNap(uhaaHome: string, now: number): Promise<number> {
  const until = now + NAP_MS;
  replaceFile(napFile(uhaaHome), JSON.stringify({ until, seal: await sealOf(uhaaHome, until) }));
  return until;
}

/** When the current nap ends, if there is one. A file that `startNap` did not write, or that was edited, is ignored. */
export async function napEnd(uhaaHome: string, now: number): Promise<number | undefined> {
  if (!existsSync(napFile(uhaaHome))) return undefined;
  try {
    const { until, seal } = parseObject(readFileSync(napFile(uhaaHome), 'utf8')) ?? {};
    if (typeof until !== 'number' || until <= now || until > now + NAP_MS) return undefined;
    return seal === (await sealOf(uhaaHome, until)) ? until : undefined;
  } catch {
    return undefined;
  }
}

async function sealOf(uhaaHome: string, until: number): Promise<string> {
  const [{ keyedDigest }, { loadDigestKey }] = await Promise.all([
    import('../../governor/sessions/digest.ts'),
    import('../../store/home.ts'),
  ]);
  return keyedDigest(loadDigestKey(uhaaHome), `nap until ${until}`);
}
