import { asFields, asList, asString, contentText, isObject, type Json } from '../../base/json.ts';
import type { ToolCall, Turn } from '../../policy/facts.ts';
import { readMessage } from '../messages/request.ts';
import { toolCall } from '../reply/calls.ts';
import type { Body } from '../request/body.ts';
import { type History, personTurn, resultTurn } from '../request/history.ts';
import type { OwnFacts } from '../types.ts';

/** What chat and legacy completions share. `n_predict` is llama.cpp's. */
export function completionFacts(body: Body, history: History): OwnFacts {
  return {
    history,
    outputLimits: ['max_tokens', 'max_completion_tokens', 'max_output_tokens', 'n_predict'].map((key) =>
      body.value(key),
    ),
    choices: ['n', 'best_of', 'n_cmpl'].map((key) => body.value(key)),
    streamsUsage: body.object('stream_options')?.boolean('include_usage') ?? false,
  };
}

/**
 * A message of chat completions or of Ollama's chat, where roles are case-blind. With a Claude model, Cursor puts
 * Anthropic's `tool_use` and `tool_result` blocks in such messages.
 */
export function readChatMessage(message: Json): Turn | undefined {
  const role = asString(message.role).toLowerCase();
  const blocks = Array.isArray(message.content) ? readMessage({ role, content: message.content }) : undefined;
  switch (role) {
    case 'user':
      return blocks?.role === 'tool' ? blocks : personTurn(message.content, asList(message.images));
    case 'assistant': {
      const calls = asList(message.tool_calls).map(readChatCall);
      if (isObject(message.function_call)) calls.push(readChatCall({ function: message.function_call }));
      const isInBlocks = calls.length === 0 && blocks !== undefined;
      return isInBlocks ? blocks : { role, text: contentText(message.content), calls };
    }
    case 'tool':
    case 'function': {
      const images = asList(message.images);
      const content = images.length > 0 ? [contentText(message.content), ...images] : message.content;
      return resultTurn(asString(message.tool_call_id), content);
    }
    default:
      return undefined;
  }
}

/** An entry of `tool_calls`, or a streamed fragment of one. */
export function readChatCall(entry: unknown): ToolCall {
  const fields = asFields(entry);
  const callee = asFields(fields.function ?? fields.custom ?? fields);
  return toolCall(fields.id, callee.name, callee.arguments ?? callee.input);
}
