// The words that appear in the names of tools and arguments. All built-in knowledge of agents' tools is here.

const oneOf = (words: string): RegExp => new RegExp(`^(?:${words.trim().split(/\s+/).join('|')})$`);

/** Words in a tool's name. */
export const WORD = {
  shell: oneOf('bash sh zsh shell terminal powershell pwsh cmds? commands? cli ssh tmux subprocess stdin'),
  run: oneOf('run runner exec execute executor eval evaluate repl interpreter interact monitor spawn launch'),
  /** A tool that talks about a command, or looks at one, does not run it. */
  talk: oneOf(`message reply chat say ask notify post comment note todo remember record log save add slash skill agent
    explain suggest describe check validate lint review analy[sz]e classify preview parse format
    search find list get read status output history kill stop sql query redis`),
  file: oneOf('files? filesystem fs paths? dir directory folder notebook'),
  /** Tools that list files or show their metadata, without reading them. */
  outside: oneOf('list ls info stat metadata exists'),
  editor: oneOf('edit editor patch'),
  adding: oneOf('append insert edit'),
  wrapper: oneOf('tools? batch parallel call invoke dispatch'),
  powershell: oneOf('powershell pwsh'),
  python: oneOf('i?python3? py jupyter'),
  javascript: oneOf('javascript js node(?:js)? typescript ts'),
};

/** What each verb does to a file. If a name has two, as `search_replace` does, the one listed first here wins. */
export const VERBS = [
  ['patch', oneOf('(?:apply)?patch')],
  ['move', oneOf('move mv rename')],
  ['copy', oneOf('copy cp')],
  ['delete', oneOf('delete remove rm rmdir unlink trash')],
  [
    'write',
    oneOf(`(?:over)?write(?:file)? (?:multi|notebook)?edit(?:or)? replace insert append apply
      create save download update put modify`),
  ],
  ['search', oneOf('grep rg ripgrep search')],
  ['read', oneOf('(?:notebook)?read(?:file)? view cat open get show load head tail upload')],
] as const;

/** Verbs that also apply to things other than files: `delete_route {path: "/"}` deletes no file. */
export const GENERAL_VERB = oneOf('patch move rename copy delete remove apply create update put modify get show load');

/** Arguments' names, in lower case and without `_` or `-`. */
export const KEY = {
  command: oneOf('(?:shell|bash|terminal)?(?:commands?|cmds?)(?:lines?)? argv'),
  task: oneOf('task job process'),
  program: oneOf('program executable application binary'),
  argv: oneOf('args arguments argv'),
  /** Other arguments in which a shell tool may take its command. */
  typed: oneOf('script code input chars data keys keystrokes text line'),
  code: oneOf('code script source snippet'),
  language: oneOf('language lang runtime interpreter shell'),
  folder: oneOf('cwd cd (?:work|working|exec|current)?(?:dir|directory|folder)(?:path)? path'),
  path: oneOf('\\w*(?:paths?|files?|filenames?) (?:search)?dir(?:ectory)?'),
  from: oneOf('(?:source|src|from|old)(?:path|file)? (?:file)?path'),
  to: oneOf('(?:destination|dest|dst|to|new|target)(?:path|file)?'),
  glob: oneOf('(?:file)?globs? includes? (?:include|file|glob)pattern'),
  content: oneOf('(?:file|code|new|old)?(?:contents?|text) (?:new|old)str(?:ing)? edits diff'),
  whole: oneOf('(?:file|code)?(?:contents?|text) data code'),
  before: oneOf('old(?:str(?:ing)?|text|content) search'),
  after: oneOf('(?:new|insert)(?:str(?:ing)?|text|content) replace(?:ment)?'),
  patch: oneOf('patch(?:text)? input diff command'),
  mode: oneOf('command action operation op mode type'),
  searchMode: oneOf('target outputmode'),
  list: oneOf('files paths edits operations changes replacements'),
  tool: oneOf('(?:tool|recipient|function)?name tool'),
  toolArguments: oneOf('(?:tool)?(?:arguments|args|parameters|params|input)'),
  /** Arguments that never hold a command. */
  aside: oneOf('\\w*id description explanation reason action'),
};

/** Phrases in the descriptions of tools and their parameters. */
export const SAYS = {
  command:
    /\b(?:run|execut)\w* (?:\S+ ){0,4}(?:commands?|shell|bash)\b|\b(?:shell|bash|terminal|cli) (?:command|script)|\bcommand[ -]line\b|\bcommand to (?:run|execute)/i,
  chat: /\b(?:slash|chat|bot|sql|redis)\b|\b(?:not|never|without) (?:\S+ )?(?:run|execut)/i,
  code: /\b(?:run|execut|evaluat)\w* (?:\S+ ){0,3}(?:code|python|javascript)\b|\b(?:code|source) to (?:run|execute)/i,
  file: /\b(?:files?|filesystem|director(?:y|ies)|folders?|disk)\b/i,
  path: /\bpath\b|\bfile ?name\b/i,
};

/** Splits a name into lower-case words. `readFile`, `read_file` and `read-file` give the same result. */
export function wordsOf(text: string): string[] {
  const spaced = text.slice(0, 256).replace(/PowerShell|JavaScript|TypeScript|(?<=[a-z\d])[A-Z]/g, ' $&');
  return spaced.toLowerCase().match(/[a-z\d]+/g) ?? [];
}

/** Strips the server or namespace prefix from a name such as `mcp__box__bash` or `functions.bash`. */
export function ownName(name: string): string {
  return name
    .slice(-256)
    .replace(/\.exe$/i, '')
    .replace(/^.*(?:__|[./:])(?=.)/, '');
}

export function has(words: readonly string[], word: RegExp): boolean {
  return words.some((each) => word.test(each));
}
