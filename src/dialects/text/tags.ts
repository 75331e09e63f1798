import { isObject, parseJson } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';
import { callsInJson } from './blobs.ts';
import { callWithText, languageOf, type TextForm, writtenCall } from './form.ts';

interface Element {
  readonly tag: string;
  /** As in `<function=NAME>` or `<invoke name="NAME">`. */
  readonly name: string | undefined;
  readonly attributes: string;
  readonly inside: string;
  readonly isClosed: boolean;
}

/** Tags that say only that a call follows, which names its tool in some other way. */
export const CALL_TAG = /^(?:invoke|function|(?:use_)?tool|(?:function|tool)_(?:calls?|use))$/;
/** Tags that only group others, as in `<args><file><path>`. */
const GROUP_TAG = /^(?:args|arguments|parameters|params|files?)$/;
const OPENING = /<([A-Za-z][\w:-]{0,63})(?:=([^<>]{1,200})|(\s[^<>]{0,1000}))?>/g;
const CLOSING = /<\/([\w:-]{1,64})>/g;
const ATTRIBUTE = /(?<![\w-])([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)')/g;
const ENTITIES: Readonly<Record<string, string>> = { lt: '<', gt: '>', quot: '"', apos: "'", amp: '&' };
const DEEPEST = 3;

/**
 * Elements with these tags. Each may name its tool and arguments by tags (`<read_file><path>`), by attributes
 * (`<invoke name="…"><parameter name="…">`, `<function=…><parameter=…>`) or in JSON, or hold one text (`<code>`).
 */
export function tagged(tags: readonly string[]): TextForm {
  const known = new Set(tags);
  return {
    marks: tags.flatMap((tag) => [...'>= \t\r\n'].map((next) => `<${tag}${next}`)),
    calls: (text) => elementsIn(text, (tag) => known.has(tag)).flatMap((element) => callsOf(element, 0)),
  };
}

/** Each tag that a text opens, and whether another ever comes straight after it. */
export function tagsIn(text: string): Map<string, { hasChild: boolean }> {
  const tags = new Map<string, { hasChild: boolean }>();
  for (const { 0: whole, 1: tag = '', index } of text.matchAll(OPENING)) {
    const after = text.slice(index + whole.length, index + whole.length + 20);
    tags.set(tag, { hasChild: tags.get(tag)?.hasChild || /^\s*<\w/.test(after) });
  }
  return tags;
}

function callsOf({ tag, name, attributes, inside, isClosed }: Element, depth: number): ToolCall[] {
  const body = inside.trim();
  const isUnnamed = name === undefined && CALL_TAG.test(tag);
  if (isUnnamed && !body.startsWith('<')) return callsInJson(body);
  const inner = isUnnamed && depth < DEEPEST ? elementsIn(body, (child) => CALL_TAG.test(child)) : [];
  if (inner.length > 0) return inner.flatMap((element) => callsOf(element, depth + 1));

  const tool = name ?? (tag === 'code' ? 'python' : tag);
  if (body.startsWith('{') && isObject(parseJson(body))) return [writtenCall(tool, body)];
  const given = attributesIn(attributes).filter(([key]) => key !== 'name');
  const declared = given.find(([key]) => /^(?:lang|language|type)$/.test(key))?.[1];
  const language = languageOf(declared ?? '') ?? languageOf(tool);
  // A script may hold markup of its own, so tags are arguments only where they begin it, or prose names the tool first.
  const isScript = language !== undefined && !/^<\w/.test(body) && !body.includes(`<${tag}>`);
  const fields = isScript ? [] : fieldsIn(body, tag, 0);
  if (fields.length === 0 && (isScript || given.length === 0)) {
    const isText = body !== '' && !body.startsWith(`<${tag}`);
    return isText || isClosed ? [callWithText(tool, body, language)] : [];
  }
  const named = isUnnamed ? fields.find(([key]) => key === 'tool_name' || key === 'name') : undefined;
  return [writtenCall(named?.[1].trim() ?? tool, objectOf([...given, ...fields].filter((field) => field !== named)))];
}

type Field = [key: string, text: string];

function fieldsIn(text: string, parent: string, depth: number): Field[] {
  return elementsIn(text, (tag) => tag !== parent, true).flatMap(({ tag, name, inside }): Field[] => {
    const isGroup = GROUP_TAG.test(tag) && name === undefined && depth < DEEPEST && /^\s*<\w/.test(inside);
    return isGroup ? fieldsIn(inside, tag, depth + 1) : [[name ?? tag, inside]];
  });
}

function attributesIn(text: string): Field[] {
  return [...text.matchAll(ATTRIBUTE)].map(([, key = '', double, single]) => [key, double ?? single ?? '']);
}

/** The outermost wanted elements. An unclosed one extends to the end, or with `endsAtNext` to the next opening tag. */
function elementsIn(text: string, isWanted: (tag: string) => boolean, endsAtNext = false): Element[] {
  // Searching again for each closing tag that is not there would take quadratic time.
  const lastClosing = new Map<string | undefined, number>();
  for (const match of text.matchAll(CLOSING)) lastClosing.set(match[1], match.index);
  const opening = new RegExp(OPENING);
  const elements: Element[] = [];
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const [, tag = '', assigned, attributes = ''] = match;
    if (!isWanted(tag)) continue;
    const from = opening.lastIndex;
    const isEmpty = attributes.endsWith('/');
    const isClosed = isEmpty || (lastClosing.get(tag) ?? -1) >= from;
    let end = text.length;
    if (isClosed) end = isEmpty ? from : text.indexOf(`</${tag}>`, from);
    else if (endsAtNext) end = opening.exec(text)?.index ?? end;
    const name = assigned?.replace(/["']/g, '').trim() ?? attributesIn(attributes).find(([key]) => key === 'name')?.[1];
    elements.push({ tag, name, attributes, inside: text.slice(from, end), isClosed });
    opening.lastIndex = end;
  }
  return elements;
}

/** Builds a JSON object's text from the fields. A repeated key gets a list. */
function objectOf(fields: readonly Field[]): string {
  const byKey = new Map<string, string[]>(fields.map(([key]) => [key, []]));
  for (const [key, text] of fields) byKey.get(key)?.push(fieldValue(text));
  const members = [...byKey].map(
    ([key, values]) => `${JSON.stringify(key)}:${values.length > 1 ? `[${values}]` : values}`,
  );
  return `{${members.join(',')}}`;
}

/** A field's value as JSON text. A valid list or object is kept as it is, and anything else becomes a string. */
function fieldValue(inside: string): string {
  const trimmed = inside.trim();
  const text =
    /^<!\[CDATA\[(.*)\]\]>$/s.exec(trimmed)?.[1] ??
    trimmed.replace(/&(lt|gt|quot|apos|amp);/g, (_, entity: string) => ENTITIES[entity] as string);
  return /^[[{]/.test(text) && parseJson(text) !== undefined ? text : JSON.stringify(text);
}
