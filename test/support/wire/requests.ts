import type { DialectName } from '../../../src/dialects/types.ts';
import type { ToolCall, Turn } from '../../../src/policy/facts.ts';

type Json = Record<string, unknown>;

export interface RequestScript {
  model: string;
  stream: boolean;
  /** Oldest first. A dialect that takes one prompt gets their texts joined. */
  turns: readonly Turn[];
  system?: string;
  tools?: readonly string[];
  /** Further top-level members. */
  extra?: Json;
}

const SCHEMA = { type: 'object', properties: { command: { type: 'string' } } };

export function requestBody(name: DialectName, script: RequestScript): Json {
  if (name === 'gemini') return { ...ownMembers(name, script), ...script.extra };
  return { model: script.model, ...ownMembers(name, script), stream: script.stream, ...script.extra };
}

function ownMembers(name: DialectName, { turns, system, tools }: RequestScript): Json {
  const offered = (shape: (name: string) => Json) => tools && { tools: tools.map(shape) };
  switch (name) {
    case 'chat':
    case 'ollama-chat': {
      const opening = system === undefined ? [] : [{ role: 'system', content: system }];
      return {
        messages: [...opening, ...turns.flatMap((turn) => chatMessages(turn, name))],
        ...offered((name) => ({ type: 'function', function: { name, parameters: SCHEMA } })),
      };
    }
    case 'responses':
      return {
        ...(system !== undefined && { instructions: system }),
        input: turns.flatMap(inputItems),
        store: false,
        ...offered((name) => ({ type: 'function', name, parameters: SCHEMA })),
      };
    case 'messages':
      return {
        max_tokens: 1024,
        ...(system !== undefined && { system }),
        messages: turns.map(anthropicMessage),
        ...offered((name) => ({ name, input_schema: SCHEMA })),
      };
    case 'gemini':
      return {
        ...(system !== undefined && { systemInstruction: { parts: [{ text: system }] } }),
        contents: turns.map(geminiContent),
        ...(tools && {
          tools: [{ functionDeclarations: tools.map((name) => ({ name, parametersJsonSchema: SCHEMA })) }],
        }),
      };
    default:
      return {
        prompt: turns.flatMap((turn) => (turn.role === 'tool' ? [] : [turn.text])).join('\n'),
        ...(name === 'ollama-generate' && system !== undefined && { system }),
      };
  }
}

export function chatCall({ id, name, arguments: text }: ToolCall): Json {
  return { id, type: 'function', function: { name, arguments: text } };
}

export function ollamaCall({ id, name, arguments: text }: ToolCall): Json {
  return { id, function: { name, arguments: JSON.parse(text) } };
}

export function functionCallItem({ id, name, arguments: text }: ToolCall): Json {
  return { type: 'function_call', call_id: id, name, arguments: text };
}

export function anthropicContent(text: string, calls: readonly ToolCall[]): Json[] {
  const uses = calls.map(({ id, name, arguments: json }) => ({ type: 'tool_use', id, name, input: JSON.parse(json) }));
  return [...(text ? [{ type: 'text', text }] : []), ...uses];
}

export function geminiCall({ id, name, arguments: text }: ToolCall): Json {
  return { functionCall: { ...(id && { id }), name, args: JSON.parse(text) }, thoughtSignature: 'c2lnbmVk' };
}

function geminiContent(turn: Turn): Json {
  if (turn.role === 'person') return { role: 'user', parts: [{ text: turn.text }] };
  if (turn.role === 'assistant') return { role: 'model', parts: [{ text: turn.text }, ...turn.calls.map(geminiCall)] };
  const parts = turn.results.map(({ callId, text }) => ({
    functionResponse: { ...(callId && { id: callId }), name: 'tool', response: { output: text } },
  }));
  return { role: 'user', parts };
}

function chatMessages(turn: Turn, name: DialectName): Json[] {
  if (turn.role === 'person') return [{ role: 'user', content: turn.text }];
  if (turn.role === 'tool') {
    return turn.results.map(({ callId, text }) => ({ role: 'tool', tool_call_id: callId, content: text }));
  }
  const calls = turn.calls.map(name === 'chat' ? chatCall : ollamaCall);
  return [{ role: 'assistant', content: turn.text, ...(calls.length > 0 && { tool_calls: calls }) }];
}

function inputItems(turn: Turn): Json[] {
  if (turn.role === 'tool') {
    return turn.results.map(({ callId, text }) => ({ type: 'function_call_output', call_id: callId, output: text }));
  }
  const { text } = turn;
  if (turn.role === 'person') return [{ type: 'message', role: 'user', content: [{ type: 'input_text', text }] }];
  const message = { type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] };
  return [...(text || turn.calls.length === 0 ? [message] : []), ...turn.calls.map(functionCallItem)];
}

function anthropicMessage(turn: Turn): Json {
  if (turn.role === 'person') return { role: 'user', content: turn.text };
  if (turn.role === 'assistant') return { role: 'assistant', content: anthropicContent(turn.text, turn.calls) };
  const content = turn.results.map(({ callId, text }) => ({ type: 'tool_result', tool_use_id: callId, content: text }));
  return { role: 'user', content };
}
