import { asFields, asList, asString, contentText, type Json } from '../../base/json.ts';
import type { Turn } from '../../policy/facts.ts';
import { toolCall } from '../reply/calls.ts';
import { personTurn, resultTurn } from '../request/history.ts';

/** A message of Anthropic's API, whose calls and results are blocks in its content. */
export function readMessage({ role, content }: Json): Turn | undefined {
  const blocks = asList(content).map(asFields);
  if (role === 'assistant') {
    const uses = blocks.filter((block) => block.type === 'tool_use');
    return { role, text: contentText(content), calls: uses.map((use) => toolCall(use.id, use.name, use.input)) };
  }
  if (role !== 'user') return undefined;
  const results = blocks
    .filter((block) => block.type === 'tool_result')
    .flatMap((block) => resultTurn(asString(block.tool_use_id), block.content).results);
  return results.length > 0 ? { role: 'tool', results } : personTurn(content);
}
