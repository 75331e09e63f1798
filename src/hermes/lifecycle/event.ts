import { z } from 'zod';

// Hermes's hook arguments vary between versions, so a missing or invalid field reads as empty.
const name = z.string().max(4096).catch('');
const text = z.string().catch('');
const amount = z.number().min(0).max(1e12).catch(0);
const count = amount.transform(Math.round);

/** What the plugin posts. Each event fills in only the fields that its handling needs. */
export const EVENT = z.object({
  event: z.string(),
  /** A random id for the Hermes process. */
  process: name,
  /** Empty for a tool that `execute_code` called. */
  session_id: name,
  /** The session's id before any compaction. */
  conversation: name,
  parent_session_id: name,
  platform: name,
  turn_id: name,
  task_id: name,
  api_request_id: name,

  model: name,
  response_model: name,
  base_url: name,
  api_mode: name,
  message_count: count,
  api_duration: amount,
  usage: z
    .object({ input_tokens: count, cache_read_tokens: count, cache_write_tokens: count, output_tokens: count })
    .nullable()
    .catch(null),
  calls: z.array(z.object({ id: name, name, arguments: text })).catch([]),

  tool_name: name,
  tool_call_id: name,
  /** The arguments as JSON text, so that odd values from a model cannot make the whole event invalid. */
  args: text,
  result: text,
  status: z.enum(['ok', 'error', 'blocked', 'cancelled']).catch('ok'),
  duration_ms: count,
  cwd: name,
  home: name,
  hermes_home: name,
});

export type HermesEvent = z.infer<typeof EVENT>;

/** What the plugin is to do: block the tool, put text before its result, add headers to the model request, or answer it. */
export interface Instruction {
  readonly block?: string | undefined;
  readonly prefix?: string;
  readonly reply?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
}
