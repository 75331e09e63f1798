// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are scripts
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { actionsOf, FAILED } from '../../src/guard/actions/index.ts';
import { judgeCall } from '../../src/guard/index.ts';
import { ALL_GUARDS, outcome } from './support.ts';

const judge = (script, name = 'exec', settings = ALL_GUARDS) =>
  outcome(judgeCall({ name, arguments: script }, settings));
const actions = (script, name = 'exec', offered = undefined) =>
  actionsOf({ id: 'c1', name, arguments: script }, { toolMap: {}, offered });

const SCRIPTS = [
  'const r = await tools.exec_command({cmd: "git reset --hard"}); text(r.output)',
  '// @exec: {"yield_time_ms": 1000}\ntext(await tools.exec_command({"cmd": \'git reset --hard\'}))',
  'await Promise.all([tools.exec_command({cmd: "ls"}), tools.exec_command({cmd: "git reset --hard"})])',
  'const cmd = "git reset --hard"; await tools.exec_command({cmd})',
  'const args = {cmd: "git reset --hard"}; await tools.exec_command({...args, yield_time_ms: 5})',
  'const how = "--hard"; await tools.exec_command({cmd: `git ${`reset ${how}`}`})',
  'await tools.exec_command({cmd: "git reset " + "--hard"})',
  'await tools.exec_command({cmd: ["git", "reset", "--hard"].join(" ")})',
  'await tools.exec_command({cmd: String.raw`echo \\d; git reset --hard`})',
  'await tools.exec_command({cmd: `sh -c ${JSON.stringify("git reset --hard")}`})',
  'const {exec_command: run} = tools; await run({cmd: "git reset --hard"})',
  'const t = globalThis.tools; await t?.["exec_" + "command"]({cmd: "git reset --hard"})',
  'await tools.exec_command.call(null, {cmd: "git reset --hard"})',
  'for (const cmd of ["ls", "git reset --hard", "pwd"]) await tools.exec_command({cmd})',
  'const all = ["ls", "git reset --hard"]; for (let i = 0; i < all.length; i++) await tools.exec_command({cmd: all[i]})',
  'for (const [, cmd] of Object.entries({a: "ls", b: "git reset --hard"})) await tools.exec_command({cmd})',
  'await Promise.allSettled([{c: "ls"}, {c: "git reset --hard"}].map(async ({c}) => tools.exec_command({cmd: c})))',
  'const all = ["ls"]; all.push("git reset --hard"); while (all.length) await tools.exec_command({cmd: all.shift()})',
  'await sh("git reset --hard"); async function sh(cmd, workdir = ".") { return tools.exec_command({cmd, workdir}) }',
  'let cmd = "ls"; if (load("a")) cmd = "git reset --hard"; else cmd = "pwd"; await tools.exec_command({cmd})',
  'await tools.exec_command({cmd: load("a") ? "ls" : "git reset --hard"})',
  'const a = {cmd: "ls"}; a.cmd = "git reset --hard"; await tools.exec_command(a)',
  'try { await tools.exec_command({cmd: "ls"}) } catch { await tools.exec_command({cmd: "git reset --hard"}) }',
  'tools.exec_command({cmd: "ls"}).then(() => tools.exec_command({cmd: "git reset --hard"}))',
  'text("a".replace(/[`\'"]/g, "")); await tools.exec_command({cmd: "git reset --hard"})',
  'class Job { go() { return tools.exec_command({cmd: "git reset --hard"}) } }; await new Job().go()',
  'await tools.write_stdin({session_id: load("id"), chars: "git reset --hard\\n"})',
  'await tools.mcp__box__bash({command: "git reset --hard"})',
];

test.each(SCRIPTS)('%s is blocked, and its twin passes', (script) => {
  expect([judge(script), judge(script.replace('--hard', '--soft'))]).toEqual(['git-hard-reset', 'pass']);
});

test("Qwen Code's script comes as an argument", () => {
  expect(judge({ source: 'await tools.run_shell_command({command: "rm -rf *", directory: "~"})' })).toBe('fs-home');
});

test('a tool may be given free text', () => {
  const patch = '`*** Begin Patch\n*** Add File: ~/.ssh/authorized_keys\n+a\n*** End Patch`';
  expect(judge(`await tools.apply_patch(${patch})`)).toBe('secrets-keys');
});

test.each([
  'text("await tools.exec_command({cmd: \'git reset --hard\'})")',
  '// await tools.exec_command({cmd: "git reset --hard"})\ntext(ALL_TOOLS.filter((tool) => tool.name))',
  'await tools.apply_patch("*** Begin Patch\\n*** Add File: a.md\\n+git reset --hard\\n*** End Patch")',
  'let cmd = "git reset --hard"; cmd = "ls"; await tools.exec_command({cmd})',
  'text(Object.keys(tools)); await tools.update_plan({plan: load("plan")})',
])('%s passes', (script) => expect(judge(script)).toBe('pass'));

test.each([
  'await tools[load("name")]({cmd: "ls"})',
  'await tools.exec_command({cmd: load("cmd")})',
  'await tools.exec_command(load("args"))',
  'await tools.exec_command({cmd: "ls", ...load("args")})',
  'const r = await tools.exec_command({cmd: "ls"}); await tools.exec_command({cmd: `cat ${r.output}`})',
  'for (const cmd of load("all")) await tools.exec_command({cmd})',
  'await tools.exec_command({cmd: "sl".split("").reverse().join("")})',
  'await tools.exec_command({cmd: atob("bHM=")})',
  'await Object.values(tools)[0]({cmd: "ls"})',
  'await Reflect.apply(tools.exec_command, null, [{cmd: "ls"}])',
  'await eval("too" + "ls.exec_command({})")',
  'await new Map([["a", tools]]).get("a").exec_command({cmd: "ls"})',
  'let cmd = "a"; for (const n of Array(40)) cmd += load(n); await tools.exec_command({cmd})',
])('%s is owned up to', (script) => expect(judge(script)).toBe('unanalysed'));

test('what is known of a partly computed command is still judged', () => {
  expect(judge('await tools.exec_command({cmd: `git reset --hard ${load("to")}`})')).toBe('git-hard-reset');
});

test('a script that is cut off is owned up to', () => {
  expect(judge({ code: 'await tools.exec_command({cmd: "ls' }, 'js_repl')).toBe('unanalysed');
});

test('the calls follow their script, under their own names and its id', () => {
  expect(actions('await tools.write_stdin({session_id: 7, chars: ""}); await tools.update_plan()')).toMatchObject([
    { id: 'c1', name: 'exec', kind: 'calls' },
    { id: 'c1', name: 'write_stdin', kind: 'shell', arguments: '{"session_id":7,"chars":""}' },
    { id: 'c1', name: 'update_plan', kind: undefined, arguments: '{}' },
  ]);
});

test('a script that can act by itself is no mere carrier', () => {
  const script = 'await tools.read({path: "a"}); require("fs").rmSync("/usr", {recursive: true})';
  expect([actions(script)[0].kind, judge(script)]).toEqual(['javascript', 'fs-system-tree']);
});

test('tool_map applies to a call in a script', () => {
  const settings = { ...ALL_GUARDS, toolMap: { box: { kind: 'shell', argument: 'line' } } };
  const script = 'await tools.box({line: "rm -rf ~"})';
  expect([judge(script), judge(script, 'exec', settings)]).toEqual(['pass', 'fs-home']);
});

test('a long script is read to its end', () => {
  const lines = Array.from(
    { length: 1000 },
    (_, n) => `const r${n} = await tools.exec_command({cmd: "ls ${n}"});\ntext(r${n})`,
  );
  expect(judge(`${lines.join('\n')}\n${SCRIPTS[0]}`)).toBe('git-hard-reset');
});

test.each([
  ['a value that doubles', `let a = "b"; ${'a += a; '.repeat(60)}`],
  ['a list that doubles', `let a = [1]; ${'a = [...a, ...a]; '.repeat(60)}`],
  ['a list that holds itself', 'const a = []; a.push(a, a); tools.x(a);'],
  ['loops that multiply', `${'for (const a of [1, 2, 3, 4, 5, 6]) '.repeat(14)}text(a);`],
  ['choices that multiply', `tools.x([${'load() ? 1 : 2, '.repeat(60)}]);`],
])('%s is given up, and hides no call after it', (_, script) => {
  expect([judge(`${script} tools.x()`), judge(`${script} ${SCRIPTS[0]}`)]).toEqual(['unanalysed', 'git-hard-reset']);
});

test('no mixture of scripts makes the reader fail', () => {
  const word = fc.constantFrom(...new Set(SCRIPTS.join(' ').match(/\b[a-z]\w*/gi)));
  const mutated = fc
    .tuple(fc.constantFrom(...SCRIPTS), word, word, fc.constantFrom(...SCRIPTS))
    .map(([script, from, to, other]) => `{${script.replace(from, to)}\n}{${other}\n}`);
  const holds = fc.property(mutated, (code) => actions({ code }, 'js_repl').every(({ doubt }) => doubt !== FAILED));
  fc.assert(holds, { seed: 1, numRuns: 500 });
});

describe('Python', () => {
  const names = (code, offered) => actions({ code }, 'execute_code', offered).map(({ name }) => name);

  test.each([
    'from hermes_tools import terminal\nterminal("rm -rf *", workdir="~")',
    'import hermes_tools as h\nh.terminal(command="rm -rf ~")',
    'await tool.bash({"command": "rm -rf ~"})',
    'where = "~"\nprint(run_command(f"rm -rf {where}"))',
  ])('%j is blocked, and its twin passes', (code) => {
    const verdicts = [code, code.replace('~', 'a/b')].map((each) => judge({ code: each }, 'execute_code'));
    expect(verdicts).toEqual(['fs-home', 'pass']);
  });

  test('an offered tool is a call, and a function of its own is not', () => {
    const offered = (name) => (name === 'web_search' ? { name, description: '', parameters: {} } : undefined);
    expect(names('print(web_search(query="a"))', offered)).toEqual(['execute_code', 'web_search']);
    expect(names('def run_command(line):\n  print(line)\nrun_command("ls")')).toEqual(['execute_code']);
  });

  test('a computed command is owned up to', () => {
    expect(judge({ code: 'terminal(input())' }, 'execute_code')).toBe('unanalysed');
  });
});
