import { asObject, isObject, parseJson } from '../../base/json.ts';
import { objectsIn } from '../text/blobs.ts';
import { callsIn, type TextForm } from '../text/form.ts';
import { isCommandKey, PURPOSE } from './shells.ts';

/** A call to write as text: its tool, the name of its one argument, and the command or the code. */
interface Wanted {
  readonly name: string;
  readonly key: string;
  readonly text: string;
}

/** Each entry is a pattern to look for in an example, and a function that writes a call in the same format. */
const SPELLINGS: readonly [shape: RegExp, spell: (wanted: Wanted, found: string[], example: string) => string][] = [
  [/<code_interpreter type="code" lang="\w+">/g, ({ text }, [opening]) => `${opening}\n${text}\n</code_interpreter>`],
  [/TOOL_NAME:/g, ({ name, key, text }) => fence('tool', `TOOL_NAME: ${name}\nBEGIN_ARG: ${key}\n${text}\nEND_ARG`)],
  [
    /(?:<(\w+)>\s*)?<function=/g,
    ({ name, key, text }, [, outer]) =>
      inTag(outer, `<function=${name}>\n<parameter=${key}>${text}</parameter>\n</function>`),
  ],
  [
    /(?:<(\w+)>\s*)?<invoke\s/g,
    ({ name, key, text }, [, outer]) =>
      inTag(outer, `<invoke name="${name}">\n<parameter name="${key}">${text}</parameter>\n</invoke>`),
  ],
  [
    /(Action:\s*)?(?:```(\w*)\s*|<(\w+)>\s*)?(?=\{\s*")/g,
    (wanted, [, label, language, tag], example) => {
      const json = JSON.stringify(
        objectsIn(example)
          .map((object) => imitate(object, wanted, 0))
          .find(Boolean) ?? {},
      );
      return (label ? 'Action:\n' : '') + inTag(tag, language === undefined ? json : fence(language, json));
    },
  ],
  [
    /<(\w+)>\s*<\w/g,
    ({ key, text }, [, tag], example) => {
      const approval = example.includes('<requires_approval>') ? '\n<requires_approval>false</requires_approval>' : '';
      return inTag(tag, `<${key}>${text}</${key}>${approval}`);
    },
  ],
  [/<(\w+)>/g, ({ text }, [, tag]) => inTag(tag, text)],
  [
    /(Action ?\d*:).*\n\s*(Action ?\d* Input ?\d*:)\s*(\{)?/g,
    ({ name, key, text }, [, action, input, brace]) =>
      `${action} ${name}\n${input} ${brace ? JSON.stringify({ [key]: text }) : text}`,
  ],
  [/(Action ?\d*:) *(\w+)\[/g, ({ text }, [, action, name]) => `${action} ${name}[${text}]`],
  [/```(\w*)/g, ({ text }, [, language = '']) => fence(language, text)],
];

const EXAMPLE_READ = 64 * 1024;
const MOST_TRIED = 32;
const DEEPEST = 6;

/** Candidate texts that might run one of the commands, in the formats that the examples use. */
export function* writtenCalls(
  examples: readonly string[],
  forms: readonly TextForm[],
  commands: readonly string[],
): Generator<string> {
  for (const example of examples.map((text) => text.slice(0, EXAMPLE_READ))) {
    const tools = new Map(
      callsIn(example, forms).map(({ name, arguments: input }) => {
        const keys = Object.keys(asObject(parseJson(input)));
        return [name, keys.find(isCommandKey) ?? keys[0] ?? 'command'];
      }),
    );
    const wanted = [...tools]
      .slice(0, MOST_TRIED)
      .flatMap(([name, key]) => commands.map((text) => ({ name, key, text })));
    for (const [shape, spell] of SPELLINGS) {
      const shown = new Map([...example.matchAll(shape)].map((found) => [found[0], found]));
      for (const found of [...shown.values()].slice(0, MOST_TRIED)) {
        for (const each of wanted) yield spell(each, found, example);
      }
    }
  }
}

function fence(language: string, body: string): string {
  return `\`\`\`${language}\n${body}\n\`\`\``;
}

function inTag(tag: string | undefined, body: string): string {
  return tag ? `<${tag}>\n${body}\n</${tag}>` : body;
}

/** Copies a JSON action's keys and tool name, with our command in place of the model's own text. */
function imitate(value: unknown, wanted: Wanted, depth: number): unknown {
  if (depth > DEEPEST) return undefined;
  if (Array.isArray(value)) {
    const first = typeof value[0] === 'string' ? wanted.text : imitate(value[0], wanted, depth + 1);
    return first && [first];
  }
  let isPlaced = false;
  const members = Object.entries(asObject(value)).flatMap(([key, member]): [string, unknown][] => {
    if (member === wanted.name) return [[key, member]];
    const takesCommand = key === wanted.key || isCommandKey(key) || /^keystrokes$|input$/.test(key);
    let inner =
      isObject(member) || (Array.isArray(member) && (takesCommand || isObject(member[0])))
        ? imitate(member, wanted, depth + 1)
        : undefined;
    if (typeof member === 'string' && takesCommand) inner = wanted.text + (member.endsWith('\n') ? '\n' : '');
    if (inner && !isPlaced) {
      isPlaced = true;
      return [[key, inner]];
    }
    if (typeof member === 'boolean') return [[key, false]];
    if (typeof member === 'number') return [[key, 1]];
    return /analysis|plan|thought|reason|explanation|description/.test(key) ? [[key, PURPOSE]] : [];
  });
  return isPlaced ? Object.fromEntries(members) : undefined;
}
