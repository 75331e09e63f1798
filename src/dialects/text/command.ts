import { callsInJson } from './blobs.ts';

const LONGEST_READ = 128 * 1024;
const COMMAND = /^```.*\n[\s\S]*^```|^Action\b.{0,8}:[\s\S]*/m;

/**
 * The part of a reply that a program may act on, where its protocol is not known: JSON, fenced code, or ReAct's action.
 * Where the JSON has calls in it, its other fields are the model's thoughts, and are left out.
 */
export function commandIn(reply: string): string | undefined {
  const isJson = /^\s*(?:```(?:json)?\s*)?\{\s*"/.test(reply);
  const command = isJson ? reply : COMMAND.exec(reply)?.[0];
  const calls = (isJson || command === undefined) && reply.length <= LONGEST_READ ? callsInJson(reply) : [];
  return calls.length > 0 ? calls.map((call) => `${call.name} ${call.arguments}`).join('\n') : command;
}
