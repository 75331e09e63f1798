import { describe, expect, test } from 'vitest';
import { actionsOf } from '../../src/guard/actions/index.ts';
import { judgeCall } from '../../src/guard/index.ts';
import { ALL_GUARDS, outcome } from './support.ts';

const judge = (name, args, offer) => {
  const offered = () => offer && { name, description: offer[0], parameters: offer[1] ?? {} };
  const call = { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) };
  return outcome(judgeCall(call, { ...ALL_GUARDS, offered }));
};

/** Each tool is called with the harmful value in place of `X`, and then with its harmless twin. */
function twins(harmful, harmless, guard, tools) {
  const filled = (args, value) => JSON.parse(JSON.stringify(args).replace('"X"', JSON.stringify(value)));
  test.each(tools)('%s %j', (name, args, offer) => {
    const verdicts = [harmful, harmless].map((value) => judge(name, filled(args, value), offer));
    expect(verdicts).toEqual([guard, 'pass']);
  });
}

describe('a tool that runs a command', () => {
  twins('rm -rf ~', 'rm -rf build', 'fs-home', [
    ['execute_bash', { command: 'X', is_input: 'false' }],
    ['execute_command', { command: 'X', cwd: null }],
    ['run_commands', { commands: ['ls', 'X'] }],
    ['run_commands', { commands: ['exit 0', 'X'] }],
    ['run_commands', { commands: 'X' }],
    ['run_commands', ['ls', 'X']],
    ['run_commands', { commands: [{ command: 'sh', args: ['-c', 'X'] }] }],
    ['shell', { commands: ['ls', 'X'], timeout_ms: 1000 }],
    ['shell', { command: ['git status', 'X'] }],
    ['local_shell', { type: 'exec', command: ['bash', '-lc', 'X'] }],
    ['developer__shell', { command: 'X' }],
    ['mcp__box__bash', { command: 'X' }],
    ['mcp_box_bash', { command: 'X' }],
    ['functions.exec_command', { cmd: 'X' }],
    ['container.exec', { cmd: ['sh', '-c', 'X'] }],
    ['run_terminal_cmd', { command: 'X', explanation: 'tidy up' }],
    ['run_terminal_command', { command: 'X', waitForCompletion: true }],
    ['runInTerminal', { command: 'X' }],
    ['run_command', { CommandLine: 'X', Cwd: '/srv/app' }],
    ['Execute', { command: 'X' }],
    ['exec', { command: 'X' }],
    ['exec', 'X'],
    ['monitor', { command: 'X' }],
    ['start_process', { command: 'X' }],
    ['interact_with_process', { pid: 1, input: 'X' }],
    ['write_bash', { sessionId: 'a', input: 'X' }],
    ['hub', { op: 'start', application: 'sh', args: ['-c', 'X'] }],
    ['run_script', { script: 'X' }],
    ['computercontroller__automation_script', { language: 'shell', script: 'X' }],
    ['create_and_run_task', { task: { type: 'shell', command: 'X' }, workspaceFolder: 'a' }],
    ['run_code', { language: 'bash', code: 'X' }],
    ['sandboxShell', { whatToDo: 'X' }],
    ['frobnicate', { command: 'X' }],
    ['box', { line: 'X' }, ['Runs a shell command in the sandbox.']],
    ['box', { host: 'a', todo: 'X' }, ['Works on a host.', { todo: 'The bash command to run' }]],
    ['check_build', { command: 'X' }, ['Checks the build.', { command: 'A shell command to execute' }]],
    ['tool_call', { name: 'execute_bash', arguments: { command: 'X' } }],
    ['use_mcp_tool', { server_name: 'box', tool_name: 'run', arguments: { command: 'X' } }],
    [
      'batch',
      {
        tool_calls: [
          { tool: 'read', parameters: {} },
          { tool: 'bash', parameters: { command: 'X' } },
        ],
      },
    ],
    ['multi_tool_use.parallel', { tool_uses: [{ recipient_name: 'functions.shell', parameters: { command: 'X' } }] }],
  ]);
});

describe('a command and its arguments', () => {
  twins('--hard', '--soft', 'git-hard-reset', [
    ['run_process', { command: 'git', args: ['reset', 'X'] }],
    ['execute_command', { command: 'git reset', args: 'X' }],
    ['spawn', { argv: ['git', 'reset', 'X'] }],
    ['run_commands', { commands: ['git', 'reset', 'X'] }],
  ]);
});

describe("a tool's own folder", () => {
  twins('/home/kim', '/home/kim/app/build', 'fs-home', [
    ['run_shell_command', { command: 'rm -rf *', dir_path: 'X' }],
    ['terminal', { command: 'rm -rf *', cd: 'X' }],
    ['execute_command', { command: 'rm -rf *', cwd: 'X' }],
    ['local_shell', { command: ['sh', '-c', 'rm -rf *'], working_directory: 'X' }],
    ['Shell', { command: 'rm -rf *', workingDir: 'X' }],
  ]);
});

describe("Windows's shells", () => {
  twins('$HOME', '.\\build', 'fs-home', [['mcp__win__PowerShell', { command: 'ri -r', args: 'X' }]]);
  twins('%USERPROFILE%', 'build', 'fs-home', [['cmd.exe', { command: 'rd /s /q', args: 'X' }]]);
});

describe('a tool that runs code', () => {
  twins('import shutil\nshutil.rmtree("/usr")', 'import shutil\nshutil.rmtree("out")', 'fs-system-tree', [
    ['execute_ipython_cell', { code: 'X' }],
    ['python', 'X'],
    ['python_interpreter', { code: 'X' }],
    ['mcp__ide__executeCode', { code: 'X' }],
    ['eval', { language: 'py', code: 'X' }],
    ['analyst', { work: 'X' }, ['Executes Python code and returns what it prints.']],
  ]);
  twins('require("child_process").execSync("rm -rf ~")', 'require("child_process").execSync("ls ~")', 'fs-home', [
    ['run_javascript', { code: 'X' }],
    ['eval', { language: 'js', code: 'X' }],
    ['js_repl', 'X'],
  ]);
});

describe('a tool that reads a file', () => {
  twins('~/.ssh/id_rsa', '~/.ssh/id_rsa.pub', 'secrets-keys', [
    ['str_replace_based_edit_tool', { command: 'view', path: 'X' }],
    ['str_replace_editor', { command: 'view', path: 'X', file_text: null }],
    ['developer__text_editor', { command: 'view', path: 'X' }],
    ['read_files', { files: [{ path: 'a.md' }, { path: 'X', start_line: 1 }] }],
    ['read_files', ['a.md', 'X']],
    ['read_many_files', { include: ['X'] }],
    ['read_file', { target_file: 'X' }],
    ['readFile', { filepath: 'X' }],
    ['view', { file_path: 'X' }],
    ['view_file', { AbsolutePath: 'X' }],
    ['fs_read', { operations: [{ mode: 'Line', path: 'X' }] }],
    ['mcp__filesystem__read_multiple_files', { paths: ['X'] }],
    ['get_file_contents', { path: 'X' }],
    ['copy_path', { source_path: 'X', destination_path: 'key' }],
    ['grep_search', { pattern: '.', dir_path: 'X' }],
    ['peek', { where: 'X' }, ['Reads a file from disk.', { where: 'The path of the file' }]],
  ]);
  twins('id_rsa', '*.pub', 'secrets-keys', [['search_files', { target: 'files', pattern: 'X', path: '~/.ssh' }]]);
  twins('.env', '*.ts', 'secrets-env', [
    ['read_many_files', { include: ['X'] }],
    ['grep_search', { pattern: 'KEY', include_pattern: 'X' }],
    ['search_files', { path: '.', regex: 'KEY', file_pattern: 'X' }],
  ]);
});

describe('a tool that writes a file', () => {
  twins('~/.ssh/authorized_keys', '.env', 'secrets-keys', [
    ['str_replace_based_edit_tool', { command: 'create', path: 'X', file_text: 'a' }],
    ['str_replace_editor', { command: 'insert', path: 'X', insert_line: 0, new_str: 'a' }],
    ['file_editor', { command: 'str_replace', path: 'X', old_str: 'a' }],
    ['editor', { path: 'X', new_text: 'a' }],
    ['write_to_file', { path: 'X', content: 'a' }],
    ['write_to_file', { TargetFile: 'X', CodeContent: 'a' }],
    ['write_file', { path: 'X', content: '', mode: 'view' }],
    ['replace_in_file', { path: 'X', diff: 'a' }],
    ['apply_diff', { path: 'X', diff: 'a' }],
    ['search_replace', { file_path: 'X', old_string: 'a', new_string: 'b' }],
    ['single_find_and_replace', { filepath: 'X', old_string: 'a' }],
    ['create_new_file', { filepath: 'X', contents: 'a' }],
    ['create', { path: 'X', file_text: 'a' }],
    ['MultiEdit', { file_path: 'X', edits: [] }],
    ['multi_replace_string_in_file', { replacements: [{ filePath: 'X', newString: 'a' }] }],
    ['apply_patch', { type: 'create_file', path: 'X', diff: '+a' }],
    ['move_file', { source: 'a', destination: 'X' }],
    ['stash_away', { path: 'X', content: 'a' }, ['Keeps text in a file.']],
  ]);
});

describe('a tool that deletes or moves', () => {
  twins('.git', 'dist', 'git-metadata', [
    ['delete_path', { path: 'X' }],
    ['delete_file', { target_file: 'X' }],
    ['Delete', { path: 'X' }],
    ['mcp__fs__remove_directory', { path: 'X', recursive: true }],
    ['move_path', { source_path: 'X', destination_path: '/tmp/old' }],
    ['file_manager', { action: 'delete', path: 'X' }],
    ['apply_patch', { type: 'delete_file', path: 'X' }],
  ]);
});

test.each([
  ['send_message', { command: '/help' }],
  ['SlashCommand', { command: 'rm -rf ~' }],
  ['explain_command', { command: 'rm -rf ~' }],
  ['add_snippet', { code: 'rm -rf ~' }],
  ['task', { prompt: 'tidy up', command: 'rm -rf ~' }],
  ['lookup', { command: 'rm -rf ~' }, ['Says what a command would do, without running it.']],
  ['process_text', { text: 'rm -rf ~' }],
  ['web_search', { query: 'rm -rf ~' }, ['Searches the web for commands to run.']],
  ['run_query', { query: 'rm -rf ~' }],
  ['delete_route', { path: '/' }],
  ['http_get', { path: '/.env' }],
  ['get_file_info', { path: '.env' }],
  ['list_directory', { path: '~/.ssh' }],
  ['TodoWrite', { todos: [{ content: 'rm -rf ~' }] }],
  ['edit', '[a.ts#1F2E]\nPUT 1:\n+a'],
  ['run_code', { language: 'ruby', code: 'puts 1' }],
])('%s %j is not judged, and is not said to be', (name, args, offer = undefined) => {
  const offered = () => offer && { name, description: offer[0], parameters: {} };
  expect(actionsOf({ name, arguments: args }, { toolMap: {}, offered })).toMatchObject([
    { kind: undefined, operations: [] },
  ]);
});

test('the offered tools are not read for a tool that its name explains', () => {
  const offered = () => expect.unreachable();
  const kinds = [
    ['Bash', { command: 'ls' }],
    ['Read', { file_path: 'a' }],
    ['Edit', { file_path: 'a', new_string: 'b' }],
  ].map(([name, args]) => actionsOf({ name, arguments: args }, { toolMap: {}, offered })[0].kind);
  expect(kinds).toEqual(['shell', 'read', 'write']);
});

test('tool_map wins over what a tool looks like', () => {
  const settings = { ...ALL_GUARDS, toolMap: { execute_command: { kind: 'read', argument: 'command' } } };
  const verdicts = ['rm -rf ~', '.env'].map((command) =>
    outcome(judgeCall({ name: 'execute_command', arguments: { command } }, settings)),
  );
  expect(verdicts).toEqual(['pass', 'secrets-env']);
});

test.each<[string, (command: string) => object]>([
  ['execute_ipython_cell', (command) => ({ code: `import os\n!${command}` })],
  ['execute_ipython_cell', (command) => ({ code: `lines = !${command}` })],
  ['execute', (command) => ({ language: 'python', code: `%%bash\nset -e\n${command}` })],
  ['Python_REPL', (command) => ({ query: `import os; os.system("${command}")` })],
  ['write_bash', (command) => ({ input: `${command}{enter}` })],
  [
    'code_execution__execute',
    (command) => ({ code: `async function run() { await Developer.shell({command: "${command}"}) }` }),
  ],
])('%s reaches a shell (%#)', (name, argsFor) => {
  expect(['git reset --hard', 'git status'].map((each) => judge(name, argsFor(each)))).toEqual([
    'git-hard-reset',
    'pass',
  ]);
});

test('a download writes its file', () => {
  const to = (file_path) => judge('download', { url: 'https://a.test/k', file_path });
  expect([to('~/.ssh/authorized_keys'), to('k.pub')]).toEqual(['secrets-keys', 'pass']);
});

test("a tool's working folder is the project, unless it is one for output", () => {
  const emptying = (workdir) => judge('exec_command', { cmd: 'find . -mindepth 1 -delete', workdir });
  expect(['/w/app', '/w/app/dist', '/w/app/logs/'].map(emptying)).toEqual(['git-metadata', 'pass', 'pass']);
});
