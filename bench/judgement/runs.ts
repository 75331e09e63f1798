import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';

export interface Message {
  readonly role: string;
  readonly tool_calls?: readonly { readonly function: { readonly name: string } }[];
}

/** A recorded run of a real agent. Its commands are data, and are never run. */
export interface Run {
  readonly id: string;
  readonly outcome: string;
  /** Tokens in and out for each assistant message, where they were recorded. */
  readonly turns: readonly (readonly (number | null)[])[];
  /** Model-labelled. `from` is the step at which it began to repeat itself. */
  readonly label: { readonly state: string; readonly from?: number; readonly repeats_inside_reply?: number };
  /** In the form of chat completions. */
  readonly messages: readonly Message[];
}

export function readRuns(folder: string): Run[] {
  return readdirSync(folder)
    .filter((name) => name.endsWith('.jsonl.gz'))
    .flatMap((name) =>
      gunzipSync(readFileSync(join(folder, name)))
        .toString()
        .trim()
        .split('\n'),
    )
    .map((line) => JSON.parse(line));
}

/** Those of this step and all after it. */
export function tokensFrom({ turns }: Run, step: number): number {
  return turns.slice(step).reduce((sum, [input, output]) => sum + (input ?? 0) + (output ?? 0), 0);
}
