import { asCount, asList, asObject, asString, asText, type Json } from '../../base/json.ts';
import type { BilledInference, ToolCall } from '../../policy/facts.ts';
import { type Draft, toolCall, withOtherReadings } from '../reply/calls.ts';
import type { Tally } from '../reply/tally.ts';
import type { Decoder } from '../types.ts';

interface Use {
  /** The call as its block opened. The input is usually empty, and the deltas replace it. */
  readonly opening: ToolCall;
  /** Anthropic's SDKs take a delta's index for a position in the message. Other clients match it to a block's. */
  readonly byIndex: Draft;
  readonly byPosition: Draft;
}

export class MessagesDecoder implements Decoder {
  readonly #tally: Tally;
  readonly #uses: Use[] = [];
  readonly #byIndex = new Map<number | undefined, Draft>();
  readonly #byPosition = new Map<number | undefined, Draft>();
  readonly #input = { fresh: 0, read: 0, written: 0 };
  #blockCount = 0;

  constructor(tally: Tally) {
    this.#tally = tally;
  }

  read(event: Json): void {
    switch (event.type) {
      case 'message_start':
        this.#readMessage(asObject(event.message));
        break;
      case 'content_block_start':
        this.#readBlock(asObject(event.content_block), asCount(event.index));
        break;
      case 'content_block_delta':
        this.#readDelta(asObject(event.delta), asCount(event.index));
        break;
      case 'message_delta':
        this.#tally.container = asObject(event.delta).container ?? this.#tally.container;
        this.#readInput(asObject(event.usage));
        this.#tally.report('output', asObject(event.usage).output_tokens);
        break;
      case 'message_stop':
        this.#tally.finish();
        break;
      default:
        if (!Array.isArray(event.content)) break;
        this.#readMessage(event);
        this.#tally.report('output', asObject(event.usage).output_tokens);
        this.#tally.finish();
    }
  }

  calls(): ToolCall[] {
    const others = this.#uses.flatMap(({ opening, byPosition }) => [
      ...(opening.arguments === '' || opening.arguments === '{}' ? [] : [opening]),
      ...(byPosition.arguments === '' ? [] : [byPosition]),
    ]);
    return withOtherReadings(
      this.#uses.map(({ opening, byIndex }) => (byIndex.arguments === '' ? opening : byIndex)),
      others,
    );
  }

  /** The output count that a stream opens with is a placeholder, so it is not read here. */
  #readMessage(message: Json): void {
    this.#tally.identify(message.id, message.model);
    this.#tally.container = message.container;
    this.#readInput(asObject(message.usage));
    for (const block of asList(message.content)) this.#readBlock(asObject(block), this.#blockCount);
  }

  /** `server_tool_use` and `mcp_tool_use` are run by the server, so there is nothing to withhold. */
  #readBlock(block: Json, index: number | undefined): void {
    const position = this.#blockCount++;
    this.#tally.addText(asString(block.text));
    this.#tally.countOutput(asString(block.thinking));
    if (block.type !== 'tool_use') return;
    const opening = toolCall(block.id, block.name, block.input);
    this.#tally.countOutput(opening.arguments);
    if (!this.#tally.admitCall(opening)) return;
    const use = { opening, byIndex: { ...opening, arguments: '' }, byPosition: { ...opening, arguments: '' } };
    this.#uses.push(use);
    this.#byIndex.set(index, use.byIndex);
    this.#byPosition.set(position, use.byPosition);
  }

  #readDelta(delta: Json, index: number | undefined): void {
    const json = asText(delta.partial_json);
    this.#tally.addText(asString(delta.text));
    this.#tally.countOutput(asString(delta.thinking) + json);
    if (json === '' || this.#uses.length === 0) return;
    if (index === undefined && !this.#byIndex.has(index)) this.#tally.giveUp();
    if (!this.#tally.admitCall({ arguments: json })) return;
    for (const draft of [this.#byIndex.get(index), this.#byPosition.get(index)]) if (draft) draft.arguments += json;
  }

  /** Here `input_tokens` leaves out what was read from the cache or written to it. */
  #readInput(usage: Json): void {
    const input = this.#input;
    this.#tally.reportDetails('messages', usage);
    if (usage.iterations) this.#tally.otherInferences = asList(usage.iterations).map(asObject).flatMap(sideInference);
    input.fresh = asCount(usage.input_tokens) || input.fresh;
    input.read = asCount(usage.cache_read_input_tokens) || input.read;
    input.written = asCount(usage.cache_creation_input_tokens) || input.written;
    this.#tally.report('input', input.fresh + input.read + input.written);
    this.#tally.report('cachedInput', input.read);
    this.#tally.report('cacheWrite', input.written);
  }
}

/** The usage of a compaction or an advisor. The server's totals cover only the reply's own iterations. */
function sideInference(fields: Json): BilledInference[] {
  if (fields.type === 'message' || fields.type === 'fallback_message') return [];
  const count = (key: string): number => asCount(fields[key]) ?? 0;
  const [cachedInput, cacheWrite] = [count('cache_read_input_tokens'), count('cache_creation_input_tokens')];
  const input = count('input_tokens') + cachedInput + cacheWrite;
  const usage = { input, cachedInput, cacheWrite, output: count('output_tokens'), estimated: false };
  return [{ model: asString(fields.model) || undefined, usage, report: { api: 'messages', fields } }];
}
