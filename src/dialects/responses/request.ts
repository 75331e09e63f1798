import { asObject, asString, contentText, type Json } from '../../base/json.ts';
import type { Turn } from '../../policy/facts.ts';
import type { Body } from '../request/body.ts';
import { type History, ListedHistory, personTurn, promptHistory, resultTurn } from '../request/history.ts';
import type { OwnFacts, RequestUrl } from '../types.ts';
import { callIn } from './items.ts';

export function readResponsesRequest(body: Body, { path }: RequestUrl): OwnFacts {
  const previousReplyId = body.string('previous_response_id') || undefined;
  const conversationId = conversationIn(body);
  return {
    history: inputHistory(body),
    addedTools: () => addedTools(body),
    outputLimits: [body.value('max_output_tokens')],
    previousReplyId,
    conversationId,
    isStored: body.value('store') !== false || Boolean(previousReplyId ?? conversationId),
    keepsReplyAsHistory: () => /\/compact$/i.test(path) || body.list('input').fromEnd(0)?.type === 'compaction_trigger',
  };
}

export function inputHistory(body: Body): History {
  return body.hasText('input') ? promptHistory(body, 'input') : new ListedHistory(body.list('input'), readItem);
}

/** The conversation's id, which is given as a string or as `{id}`. */
function conversationIn(body: Body): string | undefined {
  const conversation = body.value('conversation');
  return asString(asObject(conversation).id ?? conversation) || undefined;
}

/** Codex and pi list their tools in an item of the input, and a search for tools adds more in its result. */
function addedTools(body: Body): Json[] {
  return body
    .list('input')
    .holding('"tools"')
    .filter(({ tools }) => Array.isArray(tools));
}

function readItem(item: Json): Turn | undefined {
  const call = callIn(item);
  if (call) return { role: 'assistant', text: '', calls: [call] };
  if (asString(item.type).endsWith('_output')) {
    return resultTurn(asString(item.call_id ?? item.id), item.output ?? item.tools);
  }
  if (item.role === 'assistant') return { role: 'assistant', text: contentText(item.content), calls: [] };
  return item.role === 'user' ? personTurn(item.content) : undefined;
}
