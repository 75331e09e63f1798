import { asCount, asList, asObject, asString, type Json } from '../../base/json.ts';

/** Beyond these limits, the text that closing events repeat is truncated. The client has already had all of it. */
const MAX_KEPT_CHARS = 1024 * 1024;
const MAX_ITEMS = 4096;
const MAX_NESTING = 64;

type Part = Record<string, unknown>;

export interface SentItem {
  fields: Json;
  readonly content: Part[];
  readonly summary: Part[];
  /** Whether the item's last content part still lacks its `done` event. */
  partOpen: boolean;
  textOpen: boolean;
  done: boolean;
}

/** The output items as the client has them. Events that close an item or describe the response must repeat them. */
export class SentOutput {
  readonly items: SentItem[] = [];
  #keptChars = 0;

  apply(event: Json, size: number): void {
    if (event.type === 'response.output_item.added') {
      this.#add(asObject(event.item), size);
      return;
    }
    const item = this.#itemOf(event);
    switch (event.type) {
      case 'response.output_item.done': {
        const closed = item ?? this.#add(asObject(event.item), 0);
        if (closed) Object.assign(closed, { fields: this.#kept(asObject(event.item), size), done: true });
        break;
      }
      case 'response.content_part.added':
        if (!item || !this.#canKeep(event.part, size)) break;
        item.content.push({ ...asObject(event.part) });
        item.partOpen = item.textOpen = true;
        break;
      case 'response.reasoning_summary_part.added':
        if (this.#canKeep(event.part, size)) item?.summary.push({ ...asObject(event.part) });
        break;
      case 'response.output_text.delta':
      case 'response.reasoning_text.delta':
        this.#append(item?.content.at(-1), event.delta);
        break;
      case 'response.reasoning_summary_text.delta':
        this.#append(item?.summary.at(-1), event.delta);
        break;
      case 'response.output_text.done':
        if (item) item.textOpen = false;
        break;
      case 'response.content_part.done':
        if (item) item.partOpen = item.textOpen = false;
        break;
    }
  }

  #add(fields: Json, size: number): SentItem | undefined {
    if (this.items.length === MAX_ITEMS) return undefined;
    const kept = this.#kept(fields, size);
    const parts = (list: unknown): Part[] => asList(list).map((part) => ({ ...asObject(part) }));
    const open = { partOpen: false, textOpen: false, done: false };
    this.items.push({ fields: kept, content: parts(kept.content), summary: parts(kept.summary), ...open });
    return this.items.at(-1);
  }

  /** Ollama gives several items one index, and llama.cpp gives none, so the id comes first. */
  #itemOf(event: Json): SentItem | undefined {
    const { id: itemId, call_id: callId } = asObject(event.item);
    const id = event.item_id ?? itemId ?? callId;
    if (id === undefined) return this.items[asCount(event.output_index) ?? this.items.length - 1];
    return this.items.findLast(({ fields }) => fields.id === id || fields.call_id === id);
  }

  #append(part: Part | undefined, delta: unknown): void {
    const text = asString(delta);
    if (part && this.#hasRoomFor(text.length)) part.text = asString(part.text) + text;
  }

  #kept(fields: Json, size: number): Json {
    if (this.#canKeep(fields, size)) return fields;
    const label = (value: unknown): string | undefined => asString(value).slice(0, 128) || undefined;
    return { id: label(fields.id), type: label(fields.type), role: label(fields.role), content: [], summary: [] };
  }

  /** JSON can be nested too deeply to be written out again. */
  #canKeep(value: unknown, size: number): boolean {
    return this.#hasRoomFor(size) && isShallow(value, MAX_NESTING);
  }

  #hasRoomFor(chars: number): boolean {
    if (this.#keptChars + chars > MAX_KEPT_CHARS) return false;
    this.#keptChars += chars;
    return true;
  }
}

export function itemJson({ fields, content, summary, done }: SentItem): Json {
  if (done) return fields;
  return { ...fields, ...(content.length > 0 && { content }), ...(summary.length > 0 && { summary }) };
}

function isShallow(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((child) => isShallow(child, levels - 1));
}
