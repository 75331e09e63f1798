/**
 * How much a name says about its value. People choose passwords, so even a word may be one. A `key` is often no
 * secret at all, so its value must look random.
 */
export type NameKind = 'password' | 'secret' | 'token' | 'key';

/** Every secret name holds one of these. */
export const PART_OF_NAME = String.raw`pass|pwd|_pw|psk|_pat\b|secret|token|key|credential|auth|cookie|salt|sig|dsn`;

/** The words before `key` that make it a secret. */
export const QUALIFIERS =
  'api|access|secret|private|signing|encryption|master|license|auth|service|admin|app|account|subscription|unseal';
const KINDS: readonly (readonly [NameKind, RegExp])[] = [
  ['password', /(?:passw(?:or)?d|passphrase)s?\d*(?:_|$)|(?:^|_|db|require)(?:pass|pwd?|psk)\d*$/],
  ['secret', new RegExp(String.raw`(?:secret|credential|(?:${QUALIFIERS})_?key)s?\d*(?:_|$)`)],
  ['token', /token\d*(?:_|$)|(?:^|_)auth(?:orization)?$/],
  ['key', /(?:_key(?:_data)?|_pat|salt|cookie|^sig|amz_signature)$/],
];
/** The name is about a secret, and does not hold one, as in `TOKEN_URL`. */
const ABOUT_A_SECRET = new RegExp(
  `_(?:${`id url uri endpoint host file filename path dir name type kind length len size count limit header field
    param prefix suffix ttl timeout expiry expires expiration lifetime at in env var regex regexp re placeholder pattern arn version method provider
    algorithm address user username email label error message text title hint prompt mode policy ref hash digest sha256 rounds
    format source class manager store helper command cmd enabled required usage`
    .split(/\s+/)
    .join('|')})s?$`,
);
const PUBLIC =
  /(?:pub|public|publishable|cache|sort|partition|idempotency|gpg|site|socket)_key|(?:next|page|continuation|sync)_token|existing_secret/;
/** As in `STRIPE_KEY_LIVE`. */
const STAGE = /_(?:prod|production|live|staging|dev|test)$/;
const MAY_BE_SECRET =
  /(?:passw(?:or)?d|passphrase|pass|pwd|secret|token|key|credential|auth|cookie|signature|sig|dsn)s?(?:[_.-]\w{1,20}|base|id|hash)?$/i;

/** Undefined unless the name says that its value is secret, as `DB_PASSWORD`, `apiKey` and `--token` do. */
export function kindOfName(name: string): NameKind | undefined {
  const words = name
    .replace(/(?<=[a-z\d])(?=[A-Z])|[ .-]+/g, '_')
    .toLowerCase()
    .replace(STAGE, '');
  const kind = KINDS.find(([, pattern]) => pattern.test(words))?.[0];
  return kind && !ABOUT_A_SECRET.test(words) && !PUBLIC.test(words) ? kind : undefined;
}

/** A wider test, for text that is to be stored. It also takes `KEY`, `SENTRY_DSN` and `PASSWORD_HASH`. */
export function mayBeSecret(name: string): boolean {
  return kindOfName(name) !== undefined || MAY_BE_SECRET.test(name);
}
