import { randomUUID } from 'node:crypto';
import { printable } from '../../base/text.ts';
import type { McpArguments } from '../transport/channel.ts';
import type { Completion } from '../types.ts';

/** What a host says of its own work. */
export interface Note {
  readonly summary: string;
  readonly complexity: number;
  readonly confidence?: number | undefined;
  readonly afferents?: Readonly<Record<string, number>> | undefined;
  /** The agent's own account, as opposed to the host's observation. */
  readonly explicit?: boolean;
  readonly model?: string | undefined;
}

export type Report = Completion | Note;
/** What one check-in carries. */
export type ReportBatch = Report | FoldedReports;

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

/** Any number of reports, folded into bounded space. */
export class FoldedReports {
  readonly #first: Report;
  readonly #models = new Counts('other models');
  readonly #notes = new Counts('other reports');
  readonly #afferents = new Map<string, number>();
  #complexity = ROUTINE;

  constructor(first: Report) {
    this.#first = first;
    this.add(first);
  }

  get size(): number {
    return this.#models.total + this.#notes.total;
  }

  add(batch: ReportBatch): void {
    if (batch instanceof FoldedReports) {
      for (const [model, count] of batch.#models) this.#models.add(model, count);
      for (const [summary, count] of batch.#notes) this.#notes.add(summary, count);
      this.#measure(batch.#complexity, batch.#afferents);
    } else if ('messageCount' in batch) {
      this.#models.add(batch.model, 1);
    } else {
      this.#notes.add(printable(batch.summary), 1);
      this.#measure(batch.complexity, Object.entries(batch.afferents ?? {}));
    }
  }

  toReport(): Report {
    if (this.size === 1) return this.#first;
    const { total } = this.#models;
    const chats = total > 0 ? `openai-proxy: ${total} ${total === 1 ? 'chat' : 'chats'} (${this.#models})` : '';
    return {
      summary: [chats, String(this.#notes)].filter(Boolean).join('; '),
      complexity: this.#complexity,
      afferents: Object.fromEntries(this.#afferents),
      model: [...this.#models.keys()].join(', ') || this.#first.model,
    };
  }

  #measure(complexity: number, afferents: Iterable<[string, number]>): void {
    this.#complexity = Math.max(this.#complexity, complexity);
    for (const [name, value] of afferents) {
      if (this.#afferents.size < MAX_AFFERENTS || this.#afferents.has(name)) {
        this.#afferents.set(name, (this.#afferents.get(name) ?? 0) + value);
      }
    }
  }
}

export function sizeOf(batch: ReportBatch | undefined): number {
  if (!batch) return 0;
  return batch instanceof FoldedReports ? batch.size : 1;
}

const keys = new WeakMap<ReportBatch, { readonly size: number; readonly key: string }>();

/** The same each time that a batch is sent, until more is folded into it. */
function keyOf(batch: ReportBatch | undefined): string {
  const known = batch && keys.get(batch);
  const key = known?.size === sizeOf(batch) ? known.key : randomUUID();
  if (batch) keys.set(batch, { size: sizeOf(batch), key });
  return key;
}

/** The arguments of the check-in that carries a batch. With none, it only asks for the verdict. */
export function checkInArguments(
  batch: ReportBatch | undefined,
  usual: { readonly model: string | undefined; readonly mode: string | undefined },
): McpArguments {
  const note = toNote(batch instanceof FoldedReports ? batch.toReport() : batch);
  const values = note.afferents ?? {};
  return {
    response_text: note.summary,
    complexity: note.complexity,
    confidence: note.confidence,
    epistemic_class: note.explicit ? 'agent_report' : 'substrate_interpretation',
    // The server discards the text, and keeps these.
    provenance_context: { harness_type: 'uhaa-proxy', model: note.model || usual.model, governance_mode: usual.mode },
    idempotency_key: keyOf(batch),
    ...(Object.keys(values).length > 0 && {
      sensor_data: { afferents: { values, provenance: { source: 'host_adapter', role: 'host_turn_counters' } } },
    }),
  };
}

function toNote(report: Report | undefined): Note {
  if (!report) return { summary: 'uhaa-proxy: status check', complexity: ROUTINE };
  if (!('messageCount' in report)) return report;
  const { model, messageCount } = report;
  return { summary: `openai-proxy: ${model} chat (${messageCount} msgs)`, complexity: ROUTINE, model };
}
