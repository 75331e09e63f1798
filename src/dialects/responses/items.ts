import { asObject, asString, type Json } from '../../base/json.ts';
import { type Draft, toolCall } from '../reply/calls.ts';

const RUN_BY_SERVER = new Set([
  'web_search_call',
  'file_search_call',
  'code_interpreter_call',
  'image_generation_call',
  'mcp_call',
  'clock_call',
  'multi_agent_call',
]);

/**
 * The call in an item, if the client is to run it. Unknown kinds of call are included. A built-in tool's call has no
 * name, so it gets the tool's: `local_shell`, `shell`, `apply_patch`, `computer`. A request to approve an MCP tool
 * counts too, since the server runs the tool once the client agrees.
 */
export function callIn(item: Json): Draft | undefined {
  const type = asString(item.type);
  if (type === 'mcp_approval_request') return toolCall(item.id, item.name, item.arguments);
  if (!type.endsWith('_call') || RUN_BY_SERVER.has(type)) return undefined;
  if (item.execution === 'server' || asObject(item.environment).type === 'container_reference') return undefined;
  const input = item.arguments ?? item.input ?? item.action ?? item.actions ?? item.operation;
  return toolCall(item.call_id ?? item.id, item.name ?? type.slice(0, -'_call'.length), input);
}

/** The result item for a call of this type. It carries the text, and marks the call as failed if the type allows. */
export function resultItem(type: string, id: string, text: string): Json {
  const result = { type: `${type}_output`, call_id: id, output: text };
  switch (type) {
    case 'mcp_approval_request':
      return { type: 'mcp_approval_response', approval_request_id: id, approve: false };
    case 'shell_call':
      return { ...result, output: [{ stdout: '', stderr: text, outcome: { type: 'exit', exit_code: 1 } }] };
    case 'apply_patch_call':
      return { ...result, status: 'failed' };
    default:
      return result;
  }
}
