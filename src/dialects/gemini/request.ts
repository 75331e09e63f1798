import { asString, asText, type Json } from '../../base/json.ts';
import type { Turn } from '../../policy/facts.ts';
import { toolCall } from '../reply/calls.ts';
import type { Body, List } from '../request/body.ts';
import { ListedHistory, personTurn, resultTurn } from '../request/history.ts';
import type { OwnFacts, RequestUrl } from '../types.ts';
import { fieldsOf, repeated } from './fields.ts';

export function readGeminiRequest(outer: Body, { path, query }: RequestUrl): OwnFacts {
  const enveloped = /\/v1internal:\w+$/i.test(path) ? (outer.object('request') ?? outer) : undefined;
  const body = enveloped ?? outer;
  const parameters = new URLSearchParams(query);
  const formats = new Set([...parameters.getAll('alt'), ...parameters.getAll('$alt')]);
  const isSse = formats.has('sse');
  formats.delete(isSse ? 'sse' : 'json');
  if (formats.size > 0) body.ambiguous('"alt" in its URL is not just one of json and sse');

  const configs = [body.object('generationConfig'), body.object('generation_config')];
  return {
    history: new ListedHistory(listOf(body, 'contents'), readContent),
    outputLimits: configs.flatMap((config) => [config?.value('maxOutputTokens'), config?.value('max_output_tokens')]),
    choices: configs.flatMap((config) => [config?.value('candidateCount'), config?.value('candidate_count')]),
    stream: isSse || /:streamGenerateContent$/i.test(path),
    framing: isSse ? 'sse' : 'array',
    enveloped,
    tools: listOf(body, 'tools'),
  };
}

function listOf(body: Body, key: string): List {
  if (!body.object(key)) return body.list(key);
  const item = fieldsOf(body.value(key));
  const only = (index: number): Json | undefined => (index === 0 ? item : undefined);
  return { count: 1, fromStart: only, fromEnd: only, holding: () => [item] };
}

/** A content with no role is the user's. Calls have ids only where the server or the client gave them some. */
function readContent(content: Json): Turn | undefined {
  const parts = repeated(content.parts).map(fieldsOf);
  const said = parts.filter((part) => !part.thought);
  const each = (kind: string): Json[] => parts.flatMap((part) => (part[kind] ? [fieldsOf(part[kind])] : []));
  if (/^(?:model|assistant)$/i.test(asString(content.role))) {
    const calls = each('functioncall').map(({ id, name, args }) => toolCall(id, name, args ?? {}));
    return { role: 'assistant', text: said.map(({ text }) => asString(text)).join(''), calls };
  }
  const results = each('functionresponse').flatMap(({ id, response, parts: media }) => {
    return resultTurn(asString(id), [outputOf(response), ...repeated(media)]).results;
  });
  return results.length > 0 ? { role: 'tool', results } : personTurn(said);
}

/** A result must be an object, so plain text comes as `{"output": …}`, or under some other single key. */
function outputOf(response: unknown): string {
  const { error, ...fields } = fieldsOf(response);
  const [only, another] = Object.values(fields);
  return asText(typeof only === 'string' && another === undefined && error === undefined ? only : response);
}
