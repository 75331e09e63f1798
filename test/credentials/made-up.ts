import { createHash } from 'node:crypto';

/** Random-looking letters and digits, the same for each seed. No file of ours holds anything that looks like a real key. */
export function random(length: number, seed = ''): string {
  const bytes = createHash('shake256', { outputLength: 2 * length }).update(`${seed}${length}`);
  return bytes
    .digest('base64')
    .replace(/[^A-Za-z\d]/g, '')
    .slice(0, length);
}

export const GITHUB = `ghp_${random(36)}`;
export const PASSWORD = random(18, 'password');
export const KEY_LINES = [random(64, 'a'), `${random(30, 'b')}+/${random(32, 'b')}`, `${random(22, 'c')}==`];
export const PRIVATE_KEY = ['-----BEGIN RSA PRIVATE KEY-----', ...KEY_LINES, '-----END RSA PRIVATE KEY-----'].join(
  '\n',
);
export const DOTENV = `LOG_LEVEL=info\nGITHUB_TOKEN=${GITHUB}\nDATABASE_URL=postgres://app:${PASSWORD}@db/app\n`;

export const placeholdersIn = (text: string | Buffer) => String(text).match(/UHAA_SECRET_[A-Z_]+[\da-f]{12}/g) ?? [];
