import type { NameKind } from './names.ts';

/** How a value was written. */
export type Writing =
  /** As in a `.env` file, where all that follows `NAME=` is the value, or in a URL or a command's option. */
  | 'literal'
  | 'quoted'
  /** With no quotes, at the end of its line, where it may be YAML, a table's row or code. */
  | 'bare'
  /** With no quotes, in the middle of a sentence or of a line of code. */
  | 'inline';

const SHORTEST = 6;
const SHORTEST_MIXED = { password: SHORTEST, secret: 8, token: 12 };
/** A variable, a template, a path, an address, a version, or a value that someone has blanked out. */
const REFERENCE =
  /\$[{(]|^\$[A-Za-z_]+\d?$|\{\{|^[#%]?\{|\.\.\.|…|\*\*\*|x{6}|^(.)\1+$|^(?:~|\.{1,2})[/\\]|^\/[a-z_.-]+(?:\/|$)|^[\w+]+:\/\/|^sha\d+[-:]|^(?:npm:|\d+\.\d+\.\d)|\.(?:json|ya?ml|pem|txt)$/i;
/** How a template or the rest of an expression starts. A generated password may start so too. */
const ODD_START = /^(?:%[\w(]|[<[(\s,+:;)=])/;
const GENERATED = /^(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[^\s"']+[^\s"'>%]$/;
const FOR_EXAMPLE =
  /(?:^|[^a-z])your|[^a-z]here$|example|change.?(?:me|this|it)|placeholder|redacted|dummy|sample|replace|insert|masked/i;
/** What an example, a default or a setting says in a secret's place. */
const USUAL_WORD =
  /^(?:my|the|a|no|not|new|old|user|test|dev|db|api|access|auth|admin|root|pass(?:word|wd)?|secret|token|key|value|string|empty|none|null|undefined|true|false|enabled|disabled|required|optional|default|set|needed|include|same|origin|bearer|postgres|mysql|redis|ollama|development|production|name|option|here|goes|foo|bar|u?int\d+|array|0x[\da-f]{1,8}$|[\W_])+$/i;
/** As in `form.get(` and `tokens[0]`. */
const CALL = /^[!&*@$]*[A-Za-z_$][\w$.?:>#-]*[([<]/;
/** Where a password may hold brackets, only these are taken for code. */
const PLAIN_CALL = /^[a-z_][\w.]*[([](?:["'\\)]|[a-z_]*$)/;
/** As in `process.env.TOKEN`. */
const MEMBERS = /^[!&*@$]*[A-Za-z_$][\w$]*(?:(?:\??\.|->|::)[#A-Za-z_$][\w$]*)+$/;
const IDENTIFIER = /^[!&*@$]*[A-Za-z_$][\w$]*$/;
const NAMES_ITSELF = /passw|secret|token|key|auth|credential/i;

/** Whether this could be a real secret, given that its name or its place says that it is one. */
export function isPlausible(value: string, kind: NameKind, writing: Writing): boolean {
  if (value.length < SHORTEST || REFERENCE.test(value)) return false;
  if (ODD_START.test(value) && !(writing === 'literal' && GENERATED.test(value))) return false;
  if (/\s/.test(value))
    return (kind === 'password' || kind === 'secret') && writing === 'literal' && !FOR_EXAMPLE.test(value);
  if (writing === 'inline' && !/^[\w+/=.~-]+$/.test(value)) return false;
  if (writing !== 'quoted' && (writing === 'literal' ? PLAIN_CALL : CALL).test(value)) return false;
  const mayBePassword = writing === 'literal' && /\d/.test(value);
  if (writing !== 'quoted' && !mayBePassword && MEMBERS.test(value)) return value.split('.').some(isRandom);
  if (isRandom(value)) return true;
  if (kind === 'key' || writing === 'inline' || FOR_EXAMPLE.test(value) || USUAL_WORD.test(value)) return false;
  if (writing === 'literal')
    return kind === 'password' || (value.length >= 8 && !/^(?:\d+|[A-Z]+(?:_[A-Z]+)+)$/.test(value));

  if (writing === 'bare' && IDENTIFIER.test(value) && NAMES_ITSELF.test(value) && !/\d\d$/.test(value)) return false;
  const isMixed = /[a-z]/i.test(value) && /\d|\w[!@#$%^&]|\w=+$/.test(value);
  if (isMixed) return value.length >= SHORTEST_MIXED[kind];
  if (kind === 'password' && /^[a-z]{8,}$/.test(value)) return !NAMES_ITSELF.test(value);
  // A phrase such as `correct-horse-battery`, which cannot be a variable's name.
  return kind !== 'token' && /^[a-z]+(?:-[a-z]+){2,}$/i.test(value);
}

/** It is long, and changes between digits, capitals and small letters more often than words do. */
function isRandom(value: string): boolean {
  const runs = value.match(/[A-Z]?[a-z]+|[A-Z]+|\d+/g) ?? [];
  const { length } = runs.join('');
  return length >= 14 && /[A-Za-z\d]{8}/.test(value) && length / runs.length <= (/\d/.test(value) ? 3.2 : 2.8);
}
