import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Settings } from '../config/settings.ts';
import { describeError } from '../errors.ts';
import { isSameSecret } from '../proxy/gate.ts';
import { createOnce } from '../store/home.ts';

type OnProblem = (problem: string) => void;

/** The token in a private file that every process on this home shares. Undefined if it can be neither read nor made. */
export function readOrCreateToken(home: string, file: string, onProblem?: OnProblem): string | undefined {
  const path = join(home, file);
  try {
    if (!existsSync(path)) createOnce(path, `${randomBytes(32).toString('hex')}\n`);
    const token = readFileSync(path, 'utf8').trim();
    if (/^[!-~]+$/.test(token)) return token;
    onProblem?.(`${path} does not hold a token; delete it and a new one is made`);
  } catch (error) {
    onProblem?.(
      `${path} can be neither read nor made (${describeError(error)}); set UHAA_HOME to a folder of your own`,
    );
  }
  return undefined;
}

export function operatorToken(settings: Pick<Settings, 'home' | 'token'>, onProblem?: OnProblem): string | undefined {
  return settings.token ?? readOrCreateToken(settings.home, 'token', onProblem);
}

export function bearerIn(authorization: string | undefined): string | undefined {
  return /^bearer +(\S.*)$/i.exec(authorization ?? '')?.[1];
}

/** In constant time. Nothing matches a token that could not be had. */
export function hasBearer(authorization: string | undefined, token: string | undefined): boolean {
  const offered = bearerIn(authorization);
  return offered !== undefined && token !== undefined && isSameSecret(offered, token);
}
