import { derivedFrom, Origin, UNKNOWN, unknown } from '../marks.ts';
import { copy, move } from '../programs/files.ts';
import { send } from '../shell/channels.ts';
import { lookUp } from '../shell/parameters.ts';
import type { Shell } from '../shell/shell.ts';
import { CONNECTS, DATABASE, databaseBehind, dropsData, IN_MEMORY } from './databases.ts';
import type { Language } from './tokens.ts';

/** A value in inline code. */
export interface Term {
  readonly text: string;
  /** The dotted name that it was reached by, such as `os.path.join`. */
  readonly name?: string | undefined;
  /** The value that this is a member of. */
  readonly self?: Term | undefined;
  /** The elements of a list or an object. */
  readonly items?: readonly Term[] | undefined;
  /** The keyword or property that it was given under. */
  readonly key?: string;
  /** The path, if this value is an open file. */
  readonly file?: string;
}

interface Call {
  readonly shell: Shell;
  readonly language: Language;
  readonly args: readonly Term[];
  readonly self: Term | undefined;
  run(code: string): void;
}

/** The model of a library function. It receives the call and the text of its first two arguments. */
type Behaviour = (call: Call, first: string, second: string) => Term | string | undefined;

const DECODER =
  /^(?:(?:base64|binascii|zlib|gzip|bytes|MIME\.Base64)\.)?(?:\w*[ab]\d\ddecode|decode_?base64|base64_decode|decode(?:64|bytes)|a2b_\w+|unhexlify|fromhex|decompress|atob|codecs\.decode)$/i;
const ENVIRONMENT = /^(?:os\.environ|process\.env|ENV)$/;

export function named(shell: Shell, name: string, self?: Term): Term {
  if (ENVIRONMENT.test(name)) return { name, text: unknown(Origin.secret) };
  if (name.endsWith('.stdin')) return { name, text: shell.input(false) };
  if (self && /^process\.env\.\w+$/.test(name)) return subscript(shell, self, name.slice('process.env.'.length));
  return { name: name.replace(/^node:/, ''), self, text: self ? derivedFrom(self.text) : UNKNOWN };
}

export function subscript(shell: Shell, term: Term, index: string): Term {
  if (ENVIRONMENT.test(term.name ?? '')) return { text: variable(shell, index) };
  return {
    name: databaseBehind(term.name) ?? (/(?:^|\.)db$/.test(term.name ?? '') ? DATABASE : undefined),
    text: derivedFrom(term.text),
  };
}

export function callFunction(call: Call, name: string): Term {
  const { shell, args, self } = call;
  const given = [self?.text, ...args.map((arg) => arg.text)].join('');
  shell.machine.meter.spend(3 + given.length / 256);
  if (dropsData(name, args)) shell.machine.record({ kind: 'drop-data' });
  // A method of a path is the function of the same name, with the path first.
  const operands = [...(self?.name === 'Path' ? [self] : []), ...args];
  const behaviour = LIBRARY.find(([pattern]) => pattern.test(name))?.[1];
  const result = behaviour?.({ ...call, args: operands }, operands[0]?.text ?? '', operands[1]?.text ?? '');
  return typeof result === 'object' ? result : { name: databaseBehind(name), text: result ?? derivedFrom(given) };
}

function variable(shell: Shell, name: string): string {
  const value = lookUp(shell, name)?.[0];
  if (value === undefined) shell.machine.record({ kind: 'variable', name });
  return value ?? UNKNOWN;
}

function option({ args }: Call, key: string): Term | undefined {
  return args.flatMap((arg) => [arg, ...(arg.items ?? [])]).find((term) => term.key === key);
}

const runProcess: Behaviour = (call, first) => {
  const command = call.args.filter((arg, index) => index === 0 || !arg.key);
  const words = command.flatMap((arg) => arg.items?.filter((item) => !item.key) ?? [arg]);
  return call.shell.capture((subshell) => {
    subshell.cwd = subshell.path(option(call, 'cwd')?.text ?? '.');
    if (!command[0]?.items && (words.length === 1 || first.includes(' '))) subshell.source(first);
    else subshell.run(words.map((word) => word.text));
  });
};

const evaluate: Behaviour = (call, code) => {
  call.run(code);
  return UNKNOWN;
};

const request: Behaviour = ({ shell, args }, url) => {
  send(shell.machine, url, args.map((arg) => arg.text).join(''));
  return unknown(Origin.remote);
};

const connect: Behaviour = ({ shell, self, args }, address) => {
  if (address.endsWith('ledger.db')) shell.touch(address);
  const isInMemory = /:memory:|^sqlite:\/\/$/.test(address) || (self?.name === 'duckdb' && args.length === 0);
  return { name: isInMemory ? IN_MEMORY : DATABASE, text: UNKNOWN };
};

const joinPaths: Behaviour = ({ args, language }) => {
  const parts = args.map((arg) => arg.text);
  const start = language === 'python' ? parts.findLastIndex((part) => part.startsWith('/')) : 0;
  return { name: 'Path', text: parts.slice(Math.max(start, 0)).join('/') };
};

function acts(act: (call: Call, first: string, second: string) => void): Behaviour {
  return (call, first, second) => {
    act(call, first, second);
    return UNKNOWN;
  };
}

const LIBRARY: readonly (readonly [RegExp, Behaviour])[] = [
  [/^(?:require|import|__import__|importlib\.import_module)$/, ({ shell }, module) => named(shell, module)],
  [/^exec$/, (call, first, second) => (call.language === 'python' ? evaluate : runProcess)(call, first, second)],
  [/^(?:eval|Function|vm\.run\w+)$/, evaluate],
  [
    /^(?:(?:os|Kernel|io|IO)\.)?(?:system|popen|execute)$|^(?:shell_exec|passthru|(?:hermes_tools\.)?terminal)$/,
    runProcess,
  ],
  [
    /^(?:subprocess|child_process|pty)\.(?:run|call|Popen|(?:check_|get|exec|spawn)\w*)$|(?:^|\.)(?:execSync|execFileSync|spawnSync)$|^(?:spawn|execFile)$/,
    runProcess,
  ],
  [/^os\.exec[lv]p?$/, (call, first) => runProcess({ ...call, args: call.args.slice(1) }, first, '')],
  [
    /(?:^|\.)(?:rmtree|remove_tree|rm_rf|rm_r|rimraf|removeSync)$/,
    acts(({ shell }, path) => shell.alter('delete', path, true)),
  ],
  [
    /^(?:os|Path|File|Deno)\.(?:remove|unlink|delete)$|^(?:fs[\w./]*\.)?(?:rm|rmdir|unlink)$|(?:rm|rmdir|unlink)Sync$/,
    acts((call, path) => call.shell.alter('delete', path, option(call, 'recursive')?.name === 'true')),
  ],
  [/(?:^|\.)(?:chmod|chown)(?:Sync)?$/, acts(({ shell }, path) => shell.alter('chmod', path, false))],
  [
    /^(?:shutil\.move|(?:os|Path)\.(?:rename|replace))$|renameSync$/,
    acts(({ shell }, from, to) => move(shell, from, to)),
  ],
  [/^shutil\.copy\w*$|(?:copyFile|cp)Sync$/, acts(({ shell }, from, to) => copy(shell, from, to, true))],
  [
    /^(?:(?:io|Path|File|codecs)\.)?f?open$/,
    (call, file, second) => {
      const mode = option(call, 'mode')?.text ?? (call.args[1]?.key ? '' : second);
      if (!/^[rbt]?[wax+]/.test(mode)) return call.shell.read(file);
      call.shell.write(file, '', mode.includes('w') ? 'write' : 'append');
      return { file, text: UNKNOWN };
    },
  ],
  [
    /(?:^|\.)(?:read_text|read_bytes|read_file|readFile(?:Sync)?|createReadStream|file_get_contents)$|^File\.read$/,
    readFile,
  ],
  [
    /(?:^|\.)(?:write_text|write_bytes|write_file|(?:write|append)File(?:Sync)?|file_put_contents)$|^File\.write$/,
    acts(({ shell }, path, text) => shell.write(path, text)),
  ],
  [/^(?:print|console\.log|(?:sys|process)\.stdout\.write)$/, acts(({ shell }, text) => shell.print(`${text}\n`))],
  [CONNECTS, connect],
  [/^(?:requests|httpx|axios|https?)\.\w+$|(?:^|\.)(?:urlopen|fetch)$|^URI\.open$|^urllib\.request\.Request$/, request],
  [/urlretrieve$/, acts(({ shell }, _, file) => shell.write(file, unknown(Origin.remote)))],
  [
    /^socket\.(?:socket|create_connection)$|^net\.(?:connect|createConnection|Socket)$/,
    () => ({ name: 'Socket', text: unknown(Origin.remote | Origin.socket) }),
  ],
  [/^Socket\.(?:send|sendall|write|end)$/, acts(({ shell }, text) => send(shell.machine, '', text))],
  [/^os\.dup2$/, acts(({ shell }, text) => shell.descriptors.set(0, { read: () => text, write: () => {} }))],
  [/\.write$/, acts(({ shell, self }, text) => self?.file && shell.write(self.file, text, 'append'))],
  [DECODER, () => unknown(Origin.decoded)],
  [/^Buffer\.from$/, (_, text, encoding) => (/^(?:base64|hex)/.test(encoding) ? unknown(Origin.decoded) : text)],
  [/^os\.(?:getenv|environ\.get)$|^getenv$/, ({ shell }, name) => variable(shell, name)],
  [/(?:Path|Dir)\.home$|(?:^|\.)homedir$/, ({ shell }) => ({ name: 'Path', text: variable(shell, 'HOME') })],
  [/^os\.getcwd$|(?:Path|process)\.cwd$/, ({ shell }) => ({ name: 'Path', text: variable(shell, 'PWD') })],
  [
    /expand(?:user|vars|_path)$/,
    ({ shell }, path) => ({ name: 'Path', text: path.replace(/^(?:~|\$HOME)(?=\/|$)/, () => variable(shell, 'HOME')) }),
  ],
  [
    /^(?:pathlib\.)?Path$|^Path\.(?:joinpath|resolve|absolute)$|(?:^|\.)path\.(?:join|resolve|abspath|realpath)$/,
    joinPaths,
  ],
  [
    /^(?:os|process)\.chdir$/,
    acts(({ shell }, path) => {
      shell.cwd = shell.path(path);
    }),
  ],
  [/^(?:str|String|compile|shlex\.split|(?:(?:sqlalchemy|sa)\.)?text)$/, (_, text) => text],
  [/\.(?:read|decode|encode|strip|trim|toString)$/, ({ self }) => self?.text],
  [/\.split$/, ({ self }, separator) => (separator.trim() === '' ? self?.text : undefined)],
];

function readFile({ shell }: Call, path: string): string {
  return /^https?:/.test(path) ? unknown(Origin.remote) : shell.read(path);
}
