import { isMap, isNode, isScalar, isSeq, LineCounter, type Pair, parseDocument, visit, type YAMLMap } from 'yaml';
import { describeError, UsageError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { type KeyPath, keyName, type Layer } from './layer.ts';

/** Joiners are left alone, because Persian words and emoji are spelled with them. */
const INVISIBLE = /(?![ \t\p{Join_Control}])[\p{Z}\p{Cc}\p{Cf}]/u;
const COMMENT = /(?:^|[ \t])#.*/s;
const QUOTE_THE_GLOB = 'a value that starts with * needs quotes around it';

// Plainer wording for some of the parser's errors. No message quotes the line, which may hold a password.
const PLAINER: Readonly<Record<string, string>> = {
  TAB_AS_INDENT: 'the line is indented with a tab; use spaces',
  MULTIPLE_DOCS: 'a second document starts here; remove the "---"',
  BAD_ALIAS: QUOTE_THE_GLOB,
  BLOCK_AS_IMPLICIT_KEY: 'keys do not line up; check the indentation here and on the next line',
  MULTILINE_IMPLICIT_KEY: 'expected "key: value", with a space after the colon',
};

function startOf(node: unknown): number | undefined {
  return isNode(node) ? node.range?.[0] : undefined;
}

function textOf(node: unknown): string {
  return isScalar(node) ? String(node.value) : '';
}

/** The offset in the file of the deepest key on the path that exists. */
function offsetOf(node: unknown, [key, ...rest]: KeyPath): number | undefined {
  if (key === undefined) return undefined;
  if (isSeq(node)) return offsetOf(node.get(key, true), rest) ?? startOf(node.get(key, true));
  const pair = isMap(node) ? node.items.find((item) => textOf(item.key) === key) : undefined;
  return pair && (offsetOf(pair.value, rest) ?? startOf(pair.key));
}

/** Rejoins numbers with commas. YAML reads `{tokens: 5,000,000}` as a 5 followed by two keys named 000. */
function rejoinNumbers(map: YAMLMap): void {
  const pairs: Pair[] = [];
  for (const pair of map.items) {
    const before = pairs.at(-1)?.value;
    if (isScalar(before) && /\d$/.test(textOf(before)) && pair.value === null && /^\d/.test(textOf(pair.key))) {
      before.value = `${textOf(before)},${textOf(pair.key)}`;
    } else {
      pairs.push(pair);
    }
  }
  map.items = pairs;
}

/** YAML reads a no-break space as a letter, so one before a `#` would make the comment part of the value. */
function rejectInvisibleCharacters(lines: readonly string[], file: string): void {
  for (const [index, line] of lines.entries()) {
    const code = INVISIBLE.exec(line.replace(COMMENT, ''))?.[0].codePointAt(0);
    if (code === undefined) continue;
    const name = `U+${code.toString(16).toUpperCase().padStart(4, '0')}`;
    const fix = 'retype the line with ordinary spaces, and save the file as UTF-8';
    throw new UsageError(
      `${file}, line ${index + 1}: has a no-break space or an invisible character (${name}); ${fix}`,
    );
  }
}

export function parseYaml(text: string, file: string): Layer {
  const lineCounter = new LineCounter();
  const lineOf = (offset = 0): string => `${file}, line ${Math.max(1, lineCounter.linePos(offset).line)}`;
  const fault = (offset: number | undefined, problem: string): UsageError =>
    new UsageError(`${lineOf(offset)}: ${printable(problem, 200)}`);

  // YAML counts a lone carriage return as a line break, but the parser does not.
  const lines = text.split(/\r\n?|\n/);
  rejectInvisibleCharacters(lines, file);
  // The failsafe schema leaves scalars as they were typed, so a model named 3.10 does not become 3.1.
  const document = parseDocument(lines.join('\n'), {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'error',
    lineCounter,
  });
  const [error] = document.errors;
  if (error) throw fault(error.pos[0], PLAINER[error.code] ?? `not valid YAML: ${error.message.split(': "')[0]}`);

  visit(document, {
    Alias(_, alias) {
      if (!alias.resolve(document)) throw fault(startOf(alias), QUOTE_THE_GLOB);
    },
    Map(_, map) {
      rejoinNumbers(map);
      const seen = new Set<string>();
      for (const { key } of map.items) {
        if (seen.has(textOf(key))) throw fault(startOf(key), `"${keyName([textOf(key)])}" is set twice; keep one`);
        seen.add(textOf(key));
      }
    },
  });

  const describe = (path: KeyPath): string =>
    `${lineOf(offsetOf(document.contents, path) ?? startOf(document.contents))}: ${keyName(path)}`;
  try {
    return { value: document.toJS() ?? {}, describe };
  } catch (cause) {
    throw new UsageError(`${file} is not valid YAML: ${describeError(cause)}`);
  }
}
