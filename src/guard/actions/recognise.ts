import { parseScript } from '../script/parse.ts';
import type { Arguments } from './arguments.ts';
import type { OfferedTool, Toolbox, ToolKind } from './types.ts';
import { GENERAL_VERB, has, KEY, ownName, SAYS, VERBS, WORD, wordsOf } from './words.ts';

/** What a call is, and the values that hold its commands, code or paths. */
export interface ToolUse {
  readonly kind: ToolKind;
  readonly values: readonly unknown[];
}

/** The evidence from which a tool is recognised. */
interface Clues {
  readonly args: Arguments;
  /** The words of the tool's own name. */
  readonly words: readonly string[];
  /** The words of its full name, including any server prefix. */
  readonly allWords: readonly string[];
  offered(): OfferedTool | undefined;
}

const JAVASCRIPT_SIGN = /\btools\s*(?:\??\.|\[)|\b(?:await|const|let|var)\s|=>|\b(?:require|text|console\.log)\(/;
const PYTHON_SIGN = /^(?:import \w|from [\w.]+ import |def \w+\(|print\()/m;

export function mappingOf(name: string, toolMap: Toolbox['toolMap']): Toolbox['toolMap'][string] | undefined {
  const mapped = [name, ownName(name)].map((each) => each.toLowerCase()).find((each) => Object.hasOwn(toolMap, each));
  return mapped === undefined ? undefined : toolMap[mapped];
}

/** Recognises a tool by `tool_map`, or else by its name, its arguments' names and its description in the request. */
export function recognise(name: string, args: Arguments, { toolMap, offered }: Toolbox): ToolUse | undefined {
  const mapping = mappingOf(name, toolMap);
  if (mapping) {
    const value = args.fields.find((field) => field.name === mapping.argument)?.value ?? args.bare;
    if (value !== undefined) return { kind: mapping.kind, values: [value] };
    // A search needs no path, and a patch may name its file in another argument.
    return mapping.kind === 'search' || mapping.kind === 'patch' ? { kind: mapping.kind, values: [] } : undefined;
  }
  const clues = { args, words: wordsOf(ownName(name)), allWords: wordsOf(name), offered: () => offered?.(name) };
  return isShell(clues.words)
    ? asShell(clues)
    : (asFileTool(clues) ?? asCode(clues) ?? asCommand(clues) ?? asDescribed(clues));
}

/** Whether the name alone shows a shell tool. `process_manage` is one, and `process_refund` is not. */
export function isShell(words: readonly string[]): boolean {
  const isProcess = words.at(-1) === 'process' || words.join() === 'process,manage';
  const talks = has(words, WORD.talk) && !has(words, WORD.run);
  return (has(words, WORD.shell) || isProcess) && !talks && !has(words, WORD.file) && !words.includes('slash');
}

function asShell({ args }: Clues): ToolUse | undefined {
  const others = args.fields.filter(({ key }) => !KEY.aside.test(key) && !KEY.folder.test(key));
  const texts = args.all(/./, others);
  const values = firstOf(commandsIn(args), args.all(KEY.typed), bareOf(args), texts.length === 1 ? texts : []);
  // With several arguments and none that we know, the command may be any of them.
  return values.length > 0 || texts.length === 0 ? { kind: 'shell', values } : undefined;
}

function asFileTool(clues: Clues): ToolUse | undefined {
  const { args, words } = clues;
  if (has(words, WORD.outside) || has(words, WORD.run)) return undefined;
  const paths = pathsIn(args);
  const named = verbIn(words);
  // An editor tool takes its operation as an argument, such as `{command: "view"}`.
  const hasModes = paths.length > 0 && (!named || has(words, WORD.editor));
  const mode = hasModes ? args.texts(args.all(KEY.mode)).find((text) => /^\w+$/.test(text)) : undefined;
  const hasContent = args.all(KEY.content).length > 0;
  const told = verbIn(wordsOf(mode ?? ''));
  const kind = (told === 'read' && hasContent ? 'write' : told) ?? named ?? (hasContent ? 'write' : undefined);
  if (!kind) return undefined;

  const isPlain =
    has(clues.allWords, WORD.file) ||
    (named === 'patch' && words.length <= 2) ||
    words.some((word) => verbIn([word]) && (words.length === 1 || !GENERAL_VERB.test(word))) ||
    args.fields.some(({ key }) => /file|^diff|^old/.test(key));
  if (kind === 'patch') {
    const values = [...args.all(KEY.patch), ...bareOf(args)];
    return isPlain && values.length + paths.length > 0 ? { kind, values } : undefined;
  }
  if (kind === 'search') {
    const isOfFiles = paths.length > 0 || has(words, WORD.file) || has(words, /grep$|^rg$/);
    return isOfFiles ? { kind, values: paths } : undefined;
  }
  const globs = kind === 'read' ? args.all(KEY.glob) : [];
  // An editor's free text is an edit in some language of its own, and not a path.
  const bare = kind === 'write' && args.texts(args.bare)[0]?.includes('\n') ? [] : bareOf(args);
  const values = kind === 'move' || kind === 'copy' ? args.all(KEY.from) : firstOf(paths, bare);
  if (values.length + globs.length === 0) return undefined;
  const isToldPlainly = told !== undefined && (hasContent || !has(wordsOf(mode ?? ''), GENERAL_VERB));
  return isPlain || isToldPlainly || SAYS.file.test(summary(clues)) ? { kind, values } : undefined;
}

function asCode(clues: Clues): ToolUse | undefined {
  const { args, words, allWords } = clues;
  const stated = args.text(KEY.language);
  const namesLanguage = has(allWords, WORD.python) || has(allWords, WORD.javascript);
  const isScript = stated !== undefined && words.at(-1) === 'script' && !has(words, WORD.talk) && !verbIn(words);
  const runs = has(words, WORD.run) || namesLanguage || isScript;
  // LangChain's `python_repl` calls its code a query.
  const input = namesLanguage && has(words, WORD.run) ? /^(?:input|query)$/ : /^input$/;
  const values = firstOf(args.all(KEY.code), runs ? [...args.all(input), ...bareOf(args)] : []);
  const [text] = args.texts(values);
  if (text === undefined || !(runs || SAYS.code.test(summary(clues)))) return undefined;
  const kind = stated
    ? languageIn(wordsOf(stated))
    : (languageIn(allWords) ?? languageIn(wordsOf(summary(clues))) ?? guessLanguage(text, clues));
  return kind && { kind, values };
}

function guessLanguage(text: string, { args, words }: Clues): ToolKind | undefined {
  if (JAVASCRIPT_SIGN.test(text) && parseScript(text)) return 'javascript';
  if (PYTHON_SIGN.test(text) || args.all(/^code$/).length > 0) return 'python';
  return has(words, WORD.talk) ? undefined : 'shell';
}

/** Treats an argument named `command` as a shell command, unless the tool is clearly for something else. */
function asCommand(clues: Clues): ToolUse | undefined {
  const { args, words, allWords } = clues;
  // As in `run_task {task: {command}}`.
  const holders = has(words, WORD.run) ? args.all(KEY.task) : [];
  const values = firstOf(
    commandsIn(args),
    holders.filter((each) => args.all(KEY.command, args.fieldsOf(each)).length > 0),
  );
  if (values.length === 0) return undefined;
  const kind = has(words, WORD.python) ? 'python' : 'shell';
  const about = `${summary(clues)}\n${parametersOf(clues, (name) => KEY.command.test(name.toLowerCase()))}`;
  if (SAYS.command.test(about) && !SAYS.chat.test(about)) return { kind, values };
  const talks = has(words, WORD.talk) && !has(words, WORD.run);
  const isOther = talks || allWords.includes('slash') || SAYS.chat.test(about) || args.all(/^prompt$/).length > 0;
  return isOther ? undefined : { kind, values };
}

/** Recognises a tool by its description, when its name and its arguments' names reveal nothing. */
function asDescribed(clues: Clues): ToolUse | undefined {
  const { args, words } = clues;
  const given = args.fields.filter(({ key, value }) => !KEY.aside.test(key) && args.texts(value).length > 0);
  const tool = given.length > 0 || typeof args.bare === 'string' ? clues.offered() : undefined;
  const about = summary(clues);
  if (!tool || (has(words, WORD.talk) && !verbIn(words)) || has(words, WORD.outside) || SAYS.chat.test(about)) {
    return undefined;
  }
  const described = (says: RegExp): unknown[] =>
    given.filter(({ name }) => says.test(parametersOf(clues, (each) => each === name))).map(({ value }) => value);
  const only = given.length === 1 ? given.map(({ value }) => value) : bareOf(args);
  const opening = wordsOf(about)
    .slice(0, 2)
    .map((word) => word.replace(/s$/, ''));
  const verb = verbIn(words) ?? verbIn(opening);
  const runs = has([...words, ...opening], WORD.run);

  const language = SAYS.code.test(about) ? languageIn(wordsOf(about)) : undefined;
  const commands = firstOf(verb ? [] : described(SAYS.command), runs && SAYS.command.test(about) ? only : []);
  const code = language ? firstOf(described(SAYS.code), only) : [];
  const paths = SAYS.file.test(about) ? firstOf(pathsIn(args), described(SAYS.path)) : [];
  if (language && code.length > 0) return { kind: language, values: code };
  if (commands.length > 0) return { kind: 'shell', values: commands };
  return verb && paths.length > 0 ? { kind: verb, values: paths } : undefined;
}

function commandsIn(args: Arguments): unknown[] {
  return firstOf(args.all(KEY.command), args.all(KEY.argv).length > 0 ? args.all(KEY.program) : []);
}

/** The path arguments, including those in a list of objects, as in `{files: [{path}]}`. */
function pathsIn(args: Arguments): unknown[] {
  const listed = args.items([args.bare, ...args.all(KEY.list)].flat());
  const fields = [...args.fields, ...listed.flatMap((item) => args.fieldsOf(item))];
  return args.all(KEY.path, fields).filter((value) => args.texts(value).length > 0);
}

function bareOf({ bare }: Arguments): unknown[] {
  return Array.isArray(bare) || (typeof bare === 'string' && bare !== '') ? [bare] : [];
}

function verbIn(words: readonly string[]): ToolKind | undefined {
  return VERBS.find(([, verb]) => has(words, verb))?.[0];
}

function languageIn(words: readonly string[]): ToolKind | undefined {
  for (const word of words) {
    if (WORD.python.test(word)) return 'python';
    if (WORD.javascript.test(word)) return 'javascript';
    if (/^(?:(?:ba|z|pw)?sh|(?:power)?shell)$/.test(word)) return 'shell';
  }
  return undefined;
}

/** A description's first sentence says what the tool does. The rest often says which other tool to use. */
function summary({ offered }: Clues): string {
  return /^.*?(?=\.\s|$)/m.exec(offered()?.description.trim().slice(0, 256) ?? '')?.[0] ?? '';
}

function parametersOf({ offered }: Clues, fits: (name: string) => boolean): string {
  const parameters = Object.entries(offered()?.parameters ?? {});
  return parameters.find(([name]) => fits(name))?.[1].slice(0, 256) ?? '';
}

function firstOf(...choices: readonly unknown[][]): unknown[] {
  return choices.find((values) => values.length > 0) ?? [];
}
