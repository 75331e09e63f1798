import { asList, asObject, type Json } from '../../base/json.ts';
import type { Toolbox } from '../../guard/actions/types.ts';
import { KEY, wordsOf } from '../../guard/actions/words.ts';
import type { OwnCall } from '../../policy/decision.ts';
import type { ListedTool } from '../request/tools.ts';
import { isCommandKey, isPlainShell, PURPOSE } from './shells.ts';

/** As in `tools.exec_command({cmd: …})`, and in a declaration: `exec_command(args: { cmd: string })`. */
const CALLED_OR_DECLARED = /\b(\w{1,64})\(\s*(?:args\??\s*:\s*)?\{/g;
const COMMAND_MEMBER = /\b(cmd|command)\\?["']?\??\s*:/;
const LONGEST_DECLARATION = 4096;
const TIMEOUT = 30_000;

/** Calls of the offered tools that would run `line`. `scripts` are the arguments of the model's earlier calls. */
export function* nativeCalls(
  tools: readonly ListedTool[],
  line: string,
  { toolMap }: Toolbox,
  scripts: readonly string[],
): Generator<OwnCall> {
  const callOf = ({ name, type, namespace }: ListedTool, input: Json | string): OwnCall => ({
    id: '',
    name,
    type,
    namespace,
    arguments: typeof input === 'string' ? input : JSON.stringify(input),
  });
  // The agent's own shell comes before one that a server adds.
  const usable = tools.filter(({ type }) => type !== 'hosted').sort((a, b) => Number(isAdded(a)) - Number(isAdded(b)));
  for (const tool of usable) {
    const mapping = toolMap[tool.name.toLowerCase()];
    if (mapping ? mapping.kind !== 'shell' : !isPlainShell(tool.name) || runsScripts(tool)) continue;
    const key = mapping?.argument ?? Object.keys(tool.parameters).find(isCommandKey);
    const input = builtInInput(tool, line) ?? inputOf(tool, key ?? 'command', line);
    if (input) yield callOf(tool, input);
  }
  for (const tool of usable.filter(runsScripts)) {
    const [key = 'source'] = Object.keys(tool.parameters).filter((name) => KEY.code.test(name) || name === 'input');
    for (const script of [tool.description, ...scripts].flatMap((text) => scriptsLike(text, line))) {
      const input = inputOf(tool, key, script);
      if (input) yield callOf(tool, input);
    }
  }
}

function isAdded({ name, namespace }: ListedTool): boolean {
  return /__|^mcp/.test(`${namespace ?? ''}${name}`);
}

/** Whether the tool runs JavaScript that calls the agent's other tools. */
function runsScripts({ name, parameters }: ListedTool): boolean {
  const isNamedSo = wordsOf(name).every((word) => /^(?:exec|execute|run|code|script|js|javascript)$/.test(word));
  return isNamedSo && !Object.keys(parameters).some(isCommandKey);
}

function scriptsLike(text: string, line: string): string[] {
  return [...text.matchAll(CALLED_OR_DECLARED)].flatMap(({ 1: name = '', index }) => {
    const key = isPlainShell(name) && COMMAND_MEMBER.exec(text.slice(index, index + LONGEST_DECLARATION))?.[1];
    return key ? `const r = await tools.${name}({${key}: ${JSON.stringify(line)}}); text(r.output ?? r)` : [];
  });
}

function builtInInput({ type }: ListedTool, line: string): Json | undefined {
  if (type === 'local_shell') return { type: 'exec', command: ['sh', '-c', line], env: {} };
  return type === 'shell' ? { commands: [line], timeout_ms: null, max_output_length: null } : undefined;
}

/** The tool's input. Undefined if it requires a value that we cannot invent, such as a host or a process id. */
function inputOf({ type, schema }: ListedTool, key: string, text: string): Json | string | undefined {
  const properties = asObject(schema.properties);
  const isDeclared = Object.keys(properties).length > 0;
  // Anthropic calls its ordinary tools `custom` too, and those have a schema.
  if (type === 'custom' && Object.keys(schema).length === 0) return text;
  if (isDeclared && !Object.hasOwn(properties, key)) return undefined;
  const types = typesOf(properties[key]);
  const isList = types.includes('array') && !types.includes('string');
  const main = isList ? (key.endsWith('s') ? [text] : ['sh', '-c', text]) : text;
  const others = asList(schema.required)
    .map(String)
    .filter((name) => name !== key)
    .map((name) => [name, fillerFor(name, asObject(properties[name]))]);
  return others.some(([, value]) => value === undefined) ? undefined : { [key]: main, ...Object.fromEntries(others) };
}

function fillerFor(name: string, parameter: Json): unknown {
  const types = typesOf(parameter);
  const key = wordsOf(name).join('');
  if (types.includes('null') || parameter.nullable) return null;
  if (parameter.default !== undefined) return parameter.default;
  if (parameter.enum) return asList(parameter.enum)[0];
  if (types.includes('boolean')) return false;
  if (types.includes('array')) return [];
  if (/time|wait/.test(key)) return Math.min(Number(parameter.maximum ?? TIMEOUT), TIMEOUT);
  if (KEY.folder.test(key)) return '.';
  return /^(?:i|intent|description|explanation|reason|thought|summary|title|goal|purpose)$/.test(key)
    ? PURPOSE
    : undefined;
}

function typesOf(parameter: unknown): string[] {
  const { type, anyOf, oneOf } = asObject(parameter);
  const alternatives = [...asList(anyOf), ...asList(oneOf)].map((each) => asObject(each).type);
  return [type, ...alternatives].flat().map((each) => String(each).toLowerCase());
}
