import { asObject, asString, type Json } from '../../base/json.ts';
import { type Draft, toolCall } from '../reply/calls.ts';

const RUN_BY_SERVER = new Set([
  'web_search_call',
  'file_search_call',
  'code_interpreter_call',
  'image_generation_call',
  'mcp_call',
]);

/**
 * The call in an item, if it is one that the client is to run. An unknown kind of call is taken for one. A built-in
 * tool's call has no name, so it gets the tool's: `local_shell`, `shell`, `apply_patch`, `computer`.
 */
export function callIn(item: Json): Draft | undefined {
  const type = asString(item.type);
  if (!type.endsWith('_call') || RUN_BY_SERVER.has(type)) return undefined;
  if (item.execution === 'server' || asObject(item.environment).type === 'container_reference') return undefined;
  const input = item.arguments ?? item.input ?? item.action ?? item.actions ?? item.operation;
  return toolCall(item.call_id ?? item.id, item.name ?? type.slice(0, -'_call'.length), input);
}
