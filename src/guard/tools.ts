import { type Arguments, readArguments, textsOf } from './arguments.ts';
import { runCode } from './code/evaluate.ts';
import { UNKNOWN } from './marks.ts';
import { among } from './options.ts';
import { asGlob } from './paths.ts';
import { applyPatch, expandHome } from './programs/patch.ts';
import type { Shell } from './shell/shell.ts';
import type { GuardSettings, ToolMapping } from './types.ts';
import { runCommandLine } from './windows/index.ts';

type Kind = ToolMapping['kind'];

const PATH = 'path file_path filePath absolute_path notebook_path file filename paths';

/** The tools of Hermes, opencode, Codex, Qwen Code, pi and Claude Code: their names, kind, and main argument's names. */
const TOOLS: readonly (readonly [string, Kind, string])[] = [
  [
    'bash shell terminal exec_command shell_command local_shell container.exec run_shell_command monitor',
    'shell',
    'command cmd',
  ],
  // These type into a running process, which is often a shell.
  ['write_stdin process process_manage', 'shell', 'chars data'],
  ['read read_file read_many_files notebookread', 'read', PATH],
  ['write write_file edit multiedit replace notebookedit notebook_edit', 'write', PATH],
  ['patch apply_patch', 'patch', 'patch patchText input'],
  ['grep grep_search search_files search_file_content', 'search', 'path'],
  ['execute_code', 'python', 'code'],
  ['js_repl', 'javascript', 'code input'],
];

/** Tells the shell what the call would do. A tool that is not known does nothing. */
export function followCall(shell: Shell, name: string, raw: unknown, toolMap: GuardSettings['toolMap']): void {
  const { budget } = shell.machine;
  const tool = name.slice(0, 256).toLowerCase();
  if (tool === 'tool_call') {
    const inner = readArguments(budget, raw, 'name');
    budget.spend(typeof raw === 'string' ? raw.length / 64 : 0);
    budget.nested(() => followCall(shell, textsOf(budget, inner.name)[0] ?? '', inner.arguments, toolMap));
    return;
  }
  const mapped = Object.hasOwn(toolMap, tool) ? toolMap[tool] : undefined;
  const known = TOOLS.find(([names]) => among(tool.replace(/^functions\./, ''), names));
  const kind = mapped?.kind ?? known?.[1];
  const keys = mapped ? [mapped.argument] : (known?.[2].split(' ') ?? []);
  if (!kind) return;
  const args = readArguments(budget, raw, keys[0] ?? '');
  const [directory] = textsOf(budget, args.workdir ?? args.directory ?? args.cwd ?? args.working_directory);
  if (directory) shell.startIn(expandHome(shell, directory));
  for (const key of keys) {
    if (kind === 'shell' && Array.isArray(args[key])) runArgv(shell, textsOf(budget, args[key]));
    else for (const text of textsOf(budget, args[key])) ACTIONS[kind](shell, text, args);
  }
  // Hermes's `patch` names its file beside the edit, and a search needs no path.
  if (kind === 'patch') for (const path of textsOf(budget, args.path)) ACTIONS.write(shell, path, args);
  if (kind === 'search' && keys.every((key) => !args[key])) ACTIONS.search(shell, '.', args);
}

const ACTIONS: Readonly<Record<Kind, (shell: Shell, text: string, args: Arguments) => void>> = {
  shell: runCommandLine,
  read: (shell, path) => shell.read(expandHome(shell, path)),
  write: (shell, path) => shell.write(expandHome(shell, path), UNKNOWN),
  patch: applyPatch,
  search(shell, path, args) {
    const modes = textsOf(shell.machine.budget, [args.target, args.output_mode]);
    if (modes.some((mode) => among(mode, 'files find files_only files_with_matches count'))) return;
    const [glob] = textsOf(shell.machine.budget, args.file_glob ?? args.glob ?? args.include);
    const root = expandHome(shell, path);
    shell.read(glob ? `${root}/${asGlob(glob.slice(0, 256))}` : root, true);
  },
  python: (shell, code) => runCode(shell, 'python', code),
  javascript: (shell, code) => runCode(shell, 'javascript', code),
};

function runArgv(shell: Shell, argv: readonly string[]): void {
  if (argv.length === 1) runCommandLine(shell, argv[0] ?? '');
  else shell.run(argv);
}
