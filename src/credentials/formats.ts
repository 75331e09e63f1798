// Credentials that are known by their own form, wherever they stand.
import { matchAt, matchesOf } from './matching.ts';

/** By kind: what the value starts with, and what follows. */
const VENDORS: Readonly<Record<string, readonly [prefix: string, rest: string]>> = {
  anthropic_key: ['sk-ant-', String.raw`[\w-]{20,}`],
  aws_key_id: ['A[KS]IA', String.raw`[A-Z\d]{16}\b`],
  age_key: ['AGE-SECRET-KEY-1', String.raw`[A-Z\d]{58}`],
  databricks_token: ['dapi', String.raw`[\da-f]{32}\b`],
  digitalocean_token: ['do[opr]_v1_', String.raw`[\da-f]{64}`],
  docker_token: ['dckr_pat_', String.raw`[\w-]{20,}`],
  github_token: ['gh[pousr]_|github_pat_', String.raw`\w{30,}`],
  gitlab_token: ['gl(?:pat|dt|rt|ptt)-', String.raw`[\w-]{20,}(?:\.[\w-]+)*`],
  google_key: ['AIza', String.raw`[\w-]{30,}`],
  google_token: [String.raw`ya29\.|GOCSPX-`, String.raw`[\w.-]{20,}[\w-]`],
  groq_key: ['gsk_', String.raw`[A-Za-z\d]{40,}`],
  huggingface_token: ['hf_', String.raw`[A-Za-z\d]{30,}\b`],
  jwt: ['eyJ', String.raw`[\w-]{10,2000}\.eyJ[\w-]{4,}\.[\w-]{10,}`],
  linear_key: ['lin_api_', String.raw`[A-Za-z\d]{32,}`],
  npm_token: ['npm_', String.raw`[A-Za-z\d]{36,}`],
  pypi_token: ['pypi-Ag', String.raw`[\w-]{40,}`],
  sendgrid_key: [String.raw`SG\.`, String.raw`[\w-]{20,}\.[\w-]{30,}`],
  shopify_token: ['shp(?:at|ca|pa|ss)_', String.raw`[\da-fA-F]{32}`],
  slack_token: ['xox[abeoprs]-|xapp-', String.raw`\d[\w-]{18,}`],
  stripe_key: ['[sr]k_(?:live|test)_|whsec_', String.raw`[A-Za-z\d]{16,}`],
  supabase_key: ['sbp_|sb_secret_', String.raw`[\w-]{30,}`],
  tailscale_key: ['tskey-', String.raw`[\w-]{30,}`],
  vault_token: [String.raw`hv[sbr]\.`, String.raw`[\w-]{20,}`],
  xai_key: ['xai-', String.raw`[A-Za-z\d]{40,}`],
  // OpenAI's, and those of the many services that copy it. The long run tells it from `sk-ecdsa-sha2-nistp256`.
  api_key: ['sk-', String.raw`(?=[\w-]{0,200}?[A-Za-z\d]{16})(?=[\w-]{0,200}[A-Z\d])[\w-]{20,}`],
};

const FORMATS = Object.entries(VENDORS).map(([kind, [prefix, rest]]) => ({
  kind,
  pattern: new RegExp(`(?:${prefix})${rest}`, 'y'),
}));
// One pass for all the prefixes is much faster than one for each.
const PREFIX = new RegExp(
  Object.values(VENDORS)
    .map(([prefix]) => prefix)
    .join('|'),
  'g',
);
/** A key is not the end of a longer word. An escape such as `\n` or `%3D` is no part of a word. */
const INSIDE_WORD = /(?<=[A-Za-z\d])(?<!\\[nrt]|\\u[\da-fA-F]{4}|%[\dA-F]{2}|\s-[a-z])/y;
const BLANKED_OUT = /x{8}|X{8}|0{20}/;

const KEY_START = /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----/g;

export interface Found {
  /** Such as `github_token` or `password`. */
  readonly kind: string;
  readonly start: number;
  readonly end: number;
  /** It is a further line of the credential before it. */
  readonly continues?: boolean;
}

export function* vendorKeysIn(text: string): Iterable<Found> {
  let end = 0;
  for (const { index: start } of matchesOf(PREFIX, text)) {
    if (start < end || matchAt(INSIDE_WORD, text, start)) continue;
    for (const { kind, pattern } of FORMATS) {
      const [value] = matchAt(pattern, text, start) ?? [];
      if (value === undefined) continue;
      end = start + value.length;
      if (!BLANKED_OUT.test(value)) yield { kind, start, end };
      break;
    }
  }
}

/** Each line by itself, so that line breaks and line numbers stay where they are. A key that is cut short counts too. */
export function* privateKeysIn(text: string): Iterable<Found> {
  let readTo = 0;
  for (const { index, 0: header } of matchesOf(KEY_START, text)) {
    if (index < readTo) continue;
    let continues = false;
    for (const line of linesOfKey(text, index + header.length)) {
      yield { kind: 'private_key', ...line, continues };
      [continues, readTo] = [true, line.end];
    }
  }
}

const WORD = /\\(?:u[\da-fA-F]{4}|[nrt])|-----END|[A-Za-z\d+/]+={0,2}/g;
const FULL_LINE = 40;
/** Room for a header, a line number or a file's name. */
const MOST_BETWEEN_LINES = 200;

function* linesOfKey(text: string, from: number): Iterable<Pick<Found, 'start' | 'end'>> {
  const words = new RegExp(WORD);
  let lastLineEnd = from;
  /** The last line is short, and is known only by the end marker that follows it. */
  let short: Pick<Found, 'start' | 'end'> | undefined;
  for (let word = matchAt(words, text, from); word; word = words.exec(text)) {
    const [{ index: start, 0: value }, end] = [word, words.lastIndex];
    if (start - lastLineEnd > MOST_BETWEEN_LINES) return;
    if (value === '-----END') {
      if (short) yield short;
      return;
    }
    if (value.length >= FULL_LINE) {
      yield { start, end };
      [lastLineEnd, short] = [end, undefined];
    } else if (/^(?=.*[A-Z])[^\\]{8,}$/.test(value) && value.length > (short ? short.end - short.start : 0)) {
      short = { start, end };
    }
  }
}
