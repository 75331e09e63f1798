import { isObject } from '../../base/json.ts';
import { GLOB } from '../marks.ts';
import { among } from '../options.ts';
import { asGlob } from '../paths.ts';
import type { Arguments, Field } from './arguments.ts';
import type { ToolUse } from './recognise.ts';
import type { Edit, Operation } from './types.ts';
import { has, KEY, ownName, WORD, wordsOf } from './words.ts';

const EVERY_FILE = /^(?:\.\/)?(?:\*\*\/)?(?:\*\*?|\*\.\*)?$/;

/** What a call that has been recognised would do. */
export function operationsOf(name: string, { kind, values }: ToolUse, args: Arguments): Operation[] {
  if (kind === 'shell') return values.flatMap((value) => commands(name, value, args));
  const texts = args.texts(values);
  if (kind === 'search') return searches(texts.length > 0 ? texts : ['.'], args);
  if (kind === 'move' || kind === 'copy') return texts.map((text) => ({ kind, text, to: args.text(KEY.to) ?? '' }));
  const write = (text: string): Operation => ({ kind: 'write', text, ...changesIn(name, args) });
  const operations = texts.map((text): Operation => (kind === 'write' ? write(text) : { kind, text }));
  // Hermes's `patch` tool names its file in a separate argument.
  for (const text of kind === 'patch' ? args.texts(args.all(KEY.path)) : []) operations.push(write(text));
  for (const text of kind === 'read' ? globsIn(args) : []) operations.push({ kind: 'read', text });
  return operations;
}

/** What a file tool puts in its file: a whole text, or edits. */
function changesIn(name: string, args: Arguments): { content?: string; edits?: Edit[] } {
  const listed = args.items(args.all(KEY.list).flat()).map((item) => args.fieldsOf(item));
  const edits = [args.fields, ...listed].flatMap((fields) => {
    const [before = '', after] = [args.text(KEY.before, fields), args.text(KEY.after, fields)];
    return before !== '' || after !== undefined ? [{ before, after: after ?? '' }] : [];
  });
  const content = edits.length > 0 ? undefined : args.text(KEY.whole);
  if (content === undefined) return { edits };
  const adds = has(wordsOf(`${ownName(name)} ${args.text(KEY.mode) ?? ''}`), WORD.adding);
  return adds ? { edits: [{ before: '', after: content }] } : { content };
}

function commands(name: string, value: unknown, args: Arguments): Operation[] {
  const words = wordsOf(ownName(name));
  const shell = wordsOf(ownName(args.text(KEY.language)?.replaceAll('\\', '/') ?? ''));
  const isCmd = words.join() === 'cmd' || shell.join() === 'cmd';
  const kind = has([...words, ...shell], WORD.powershell) ? 'powershell' : isCmd ? 'cmd' : 'shell';
  const linesOf = (item: unknown): string[] => {
    if (Array.isArray(item)) return [args.texts(item).map(quoted).join(' ')];
    // Copilot's terminal tool spells keys by name, as in `{enter}`.
    if (!isObject(item)) return args.texts(item).map((line) => line.replaceAll('{enter}', '\n'));
    const fields = args.fieldsOf(item);
    return args.texts(args.all(KEY.command, fields)).map((command) => withArgv(command, args, fields));
  };
  if (typeof value === 'string') return linesOf(value).map((line) => ({ kind, text: withArgv(line, args) }));

  const items = args.items([value].flat());
  const lines = items.flatMap(linesOf);
  const isPlural = /s$/.test(args.fields.find((field) => field.value === value)?.key ?? name);
  const areWords = items.length > 1 && items.every((item) => typeof item !== 'object') && !/\s/.test(lines[0] ?? '');
  const argv: Operation[] = areWords ? [{ kind: 'argv', words: lines }] : [];
  if (areWords && !isPlural) return argv;
  // Some agents run each line in a shell of its own, and others all in one.
  const together = lines.length > 1 && lines.some((line) => /^\s*cd\s|^\s*(?:export )?\w+=/.test(line));
  return [...argv, ...[...lines, ...(together ? [lines.join('\n')] : [])].map((text) => ({ kind, text }) as const)];
}

/** `{command: "git", args: ["status"]}` as one line. */
function withArgv(command: string, args: Arguments, fields?: readonly Field[]): string {
  const [argv] = args.all(KEY.argv, fields).filter((value) => value !== command);
  return [command, ...(Array.isArray(argv) ? args.texts(argv).map(quoted) : args.texts(argv))].join(' ');
}

/** `~`, `$HOME` and `*` are left to expand, since some tools hand their words to a shell. */
function quoted(word: string): string {
  return /^[\w~$*./:=@%+,-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function searches(roots: readonly string[], args: Arguments): Operation[] {
  const modes = args.texts(args.all(KEY.searchMode));
  if (modes.some((mode) => among(mode, 'files find'))) {
    // A search for one file by its exact name counts as reading that file.
    const name = args.text(/^pattern$/) ?? '';
    return /^[\w./ -]+$/.test(name) ? roots.map((root) => ({ kind: 'read', text: `${root}/${name}` })) : [];
  }
  if (modes.some((mode) => among(mode, 'files_only files_with_matches count'))) return [];
  const globs = globsIn(args).slice(0, 16);
  // A filter that lets every file through is the same as none.
  const within = (root: string, glob: string): string =>
    EVERY_FILE.test(glob.replaceAll(GLOB, '')) ? root : `${root}/${glob}`;
  const paths = roots.flatMap((root) => (globs.length > 0 ? globs.map((glob) => within(root, glob)) : [root]));
  return paths.map((text) => ({ kind: 'search', text }));
}

function globsIn(args: Arguments): string[] {
  return args.texts(args.all(KEY.glob)).map((glob) => asGlob(glob.slice(0, 256)));
}
