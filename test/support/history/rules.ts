// What each provider demands of a history, from its documentation and from errors that its users have reported.
// Each function throws what the provider would answer with status 400.
import { createHash } from 'node:crypto';

function demand(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

export function checkChat({ messages }): void {
  let owed: string[] = [];
  for (const message of [...messages, { role: 'user' }]) {
    if (message.role === 'tool') {
      demand(owed.includes(message.tool_call_id), 'a tool message must answer a preceding call');
      owed = owed.filter((id) => id !== message.tool_call_id);
    } else {
      demand(owed.length === 0, 'each tool call must be followed by a tool message');
      owed = (message.tool_calls ?? []).map(({ id }) => id);
    }
  }
}

/** DeepSeek and Kimi, with thinking on. */
export function checkReasoningContent({ messages }): void {
  for (const { role, reasoning_content } of messages) {
    demand(role !== 'assistant' || reasoning_content, 'reasoning_content must be passed back');
  }
}

/** Gemini 3, on its OpenAI route. */
export function checkExtraContent({ messages }): void {
  for (const { tool_calls: [first] = [] } of messages) {
    demand(!first || first.extra_content?.google?.thought_signature, 'a call is missing a thought_signature');
  }
}

export function checkGemini({ contents }): void {
  const each = (content, kind: string) => (content?.parts ?? []).filter((part) => part[kind]);
  for (const [index, content] of contents.entries()) {
    const calls = each(content, 'functionCall');
    demand(content.parts.length > 0, 'parts must not be empty');
    demand(calls.length === each(contents[index + 1], 'functionResponse').length, 'each call needs one response');
    // The server reads both kinds of base64, but its SDK for Go only this one.
    demand(!calls[0] || /^[A-Za-z\d+/]+=*$/.test(calls[0].thoughtSignature ?? ''), 'a call has no valid signature');
  }
}

/** A thinking block is bound to its own text and to the blocks before it. */
export function signatureOf(thinking: string, before: readonly { type: string }[]): string {
  return createHash('sha256')
    .update(thinking + before.map(({ type }) => type))
    .digest('base64');
}

/** `callers` has the ids of the calls that the server's own code made. */
export function checkMessages({ messages, container }, callers: ReadonlySet<string> = new Set()): void {
  const blocksOf = (message) => (Array.isArray(message?.content) ? message.content : []);
  const idsIn = (message, type: string, key: string) =>
    blocksOf(message).flatMap((block) => (block.type === type ? block[key] : []));
  const running = new Set<string>();
  for (const [index, message] of messages.entries()) {
    if (message.role !== 'assistant') continue;
    const blocks = blocksOf(message);
    for (const [position, block] of blocks.entries()) {
      if (block.type === 'server_tool_use') running.add(block.id);
      if (block.tool_use_id) demand(running.delete(block.tool_use_id), 'a result has no server_tool_use');
      if (block.type === 'text') demand(block.text.trim(), 'text blocks must not be blank');
      if (block.type === 'thinking') {
        demand(block.signature === signatureOf(block.thinking, blocks.slice(0, position)), 'invalid signature');
      }
      if (callers.has(block.id)) demand(block.caller && container, 'a call from code needs its caller and container');
    }
    const uses = idsIn(message, 'tool_use', 'id');
    demand(`${uses}` === `${idsIn(messages[index + 1], 'tool_result', 'tool_use_id')}`, 'each tool_use needs a result');
    demand(uses.length > 0 || running.size === 0, 'a server_tool_use was found without its result');
  }
}

/** `items` is the whole history, with what the server keeps. `follows` has the item after each one of reasoning. */
export function checkResponses(items, follows: ReadonlyMap<string, string>, isStored: boolean): void {
  const idsOf = (type: string) => items.flatMap((item) => (item.type === type ? item.call_id : []));
  const [calls, outputs] = [idsOf('function_call'), idsOf('function_call_output')];
  for (const id of calls) demand(outputs.includes(id), `no tool output found for ${id}`);
  for (const id of outputs) demand(calls.includes(id), `no tool call found for ${id}`);
  for (const [index, { type, id, encrypted_content }] of items.entries()) {
    if (type !== 'reasoning') continue;
    if (isStored) demand(items[index + 1]?.id === follows.get(id), `${id} lacks its required following item`);
    else demand(encrypted_content, `${id} not found, since items are not persisted`);
  }
}
