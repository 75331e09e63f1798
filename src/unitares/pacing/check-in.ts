import { randomUUID } from 'node:crypto';
import { printable } from '../../base/text.ts';
import type { McpArguments } from '../transport/channel.ts';
import type { Completion } from '../types.ts';
import type { Message } from './message.ts';

/** A host's report of its own work. */
export interface Note {
  readonly summary: string;
  readonly complexity: number;
  readonly confidence?: number | undefined;
  readonly afferents?: Readonly<Record<string, number>> | undefined;
  /** True for a report written by the agent, and false for one that the host observed. */
  readonly explicit?: boolean;
  readonly model?: string | undefined;
}

export type Report = Completion | Note;

/** The session's model and the proxy's mode when a report was made. */
interface Context {
  readonly model?: string | undefined;
  readonly mode?: string | undefined;
}

/** Low enough that routine reports do not move an identity's risk. */
export const ROUTINE = 0.1;
export const MAX_AFFERENTS = 16;
const MAX_NAMES = 10;

/** Counts by name. Names beyond the first few share one count. */
class Counts extends Map<string, number> {
  total = 0;
  readonly #rest: string;

  constructor(rest: string) {
    super();
    this.#rest = rest;
  }

  add(name: string, count: number): void {
    const key = this.size < MAX_NAMES || this.has(name) ? name : this.#rest;
    this.set(key, (this.get(key) ?? 0) + count);
    this.total += count;
  }

  override toString(): string {
    return Array.from(this, ([name, count]) => `${name} x${count}`).join(', ');
  }
}

/** A call to `sync_state`. It carries one report, or any number of them folded into counts. */
export class CheckIn implements Message {
  readonly tool = 'sync_state';
  isAwaited = false;
  readonly #first: Note;
  readonly #context: Context;
  readonly #models = new Counts('other models');
  readonly #notes = new Counts('other reports');
  readonly #afferents: Map<string, number>;
  #complexity: number;
  #arguments: McpArguments | undefined;

  constructor(report: Report, context: Context) {
    this.#first = toNote(report);
    this.#context = context;
    this.#afferents = new Map(Object.entries(this.#first.afferents ?? {}));
    this.#complexity = this.#first.complexity;
    if ('messageCount' in report) this.#models.add(report.model, 1);
    else this.#notes.add(printable(report.summary), 1);
  }

  /** The number of reports that it carries. */
  get size(): number {
    return this.#models.total + this.#notes.total;
  }

  get isExplicit(): boolean {
    return this.#first.explicit === true;
  }

  fold(later: CheckIn): void {
    for (const [model, count] of later.#models) this.#models.add(model, count);
    for (const [summary, count] of later.#notes) this.#notes.add(summary, count);
    for (const [name, value] of later.#afferents) {
      if (this.#afferents.size < MAX_AFFERENTS || this.#afferents.has(name)) {
        this.#afferents.set(name, (this.#afferents.get(name) ?? 0) + value);
      }
    }
    this.#complexity = Math.max(this.#complexity, later.#complexity);
    this.#arguments = undefined;
  }

  /** A second attempt sends exactly what the first did, because the server refuses a known key with other content. */
  toArguments(): McpArguments {
    this.#arguments ??= argumentsOf(this.size === 1 ? this.#first : this.#foldedNote(), this.#context);
    return this.#arguments;
  }

  #foldedNote(): Note {
    const { total } = this.#models;
    const chats = total > 0 ? `openai-proxy: ${total} ${total === 1 ? 'chat' : 'chats'} (${this.#models})` : '';
    return {
      summary: [chats, String(this.#notes)].filter(Boolean).join('; '),
      complexity: this.#complexity,
      afferents: Object.fromEntries(this.#afferents),
      model: [...this.#models.keys()].join(', ') || this.#first.model,
    };
  }
}

function argumentsOf(note: Note, { model, mode }: Context): McpArguments {
  const values = note.afferents ?? {};
  return {
    response_text: note.summary,
    complexity: note.complexity,
    confidence: note.confidence,
    epistemic_class: note.explicit ? 'agent_report' : 'substrate_interpretation',
    // Servers up to 3.5 do not store the text, so the model is also named here.
    provenance_context: { harness_type: 'uhaa-proxy', model: note.model || model, governance_mode: mode },
    idempotency_key: randomUUID(),
    ...(Object.keys(values).length > 0 && {
      sensor_data: { afferents: { values, provenance: { source: 'host_adapter', role: 'host_turn_counters' } } },
    }),
  };
}

function toNote(report: Report): Note {
  if (!('messageCount' in report)) return report;
  const { model, messageCount } = report;
  return { summary: `openai-proxy: ${model} chat (${messageCount} msgs)`, complexity: ROUTINE, model };
}
