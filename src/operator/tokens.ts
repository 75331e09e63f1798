import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeError, UserError } from '../base/errors.ts';
import { createOnce } from '../base/files.ts';
import type { Settings } from '../config/settings.ts';
import { isSameSecret } from '../proxy/edge/access.ts';

/** The token in a private file that every process on this home shares. Throws if it can be neither read nor made. */
export function readOrCreateToken(home: string, file: string): string {
  const path = join(home, file);
  let token: string;
  try {
    if (!existsSync(path)) createOnce(path, `${randomBytes(32).toString('hex')}\n`);
    token = readFileSync(path, 'utf8').trim();
  } catch (error) {
    throw new UserError(
      `${path} can be neither read nor made (${describeError(error)}); set UHAA_HOME to a folder of your own`,
    );
  }
  if (!/^[!-~]+$/.test(token)) throw new UserError(`${path} does not hold a token; delete it and a new one is made`);
  return token;
}

export function operatorToken(settings: Pick<Settings, 'home' | 'token'>): string {
  return settings.token ?? readOrCreateToken(settings.home, 'token');
}

/** Returns undefined if the token cannot be read, because a proxy keeps serving without it. */
export function tokenIfAny(read: () => string, onProblem?: (problem: string) => void): string | undefined {
  try {
    return read();
  } catch (error) {
    onProblem?.(describeError(error));
    return undefined;
  }
}

export function bearerIn(authorization: string | undefined): string | undefined {
  return /^bearer +(\S.*)$/i.exec(authorization ?? '')?.[1];
}

/** Compares in constant time. Nothing matches if the token is undefined. */
export function hasBearer(authorization: string | undefined, token: string | undefined): boolean {
  const offered = bearerIn(authorization);
  return offered !== undefined && token !== undefined && isSameSecret(offered, token);
}
