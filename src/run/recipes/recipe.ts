import { UsageError } from '../../base/errors.ts';
import type { Environment } from '../../config/sources.ts';
import type { Program } from './launchers.ts';
import type { RunPorts } from './ports.ts';

/** An agent about to be started. */
export interface Launch {
  /** The agent's name, for messages. */
  readonly command: string;
  readonly program: Program;
  /** The agent's own arguments, without those of a launcher such as `npx`. */
  readonly args: readonly string[];
  /** The user's environment, unchanged. */
  readonly env: Environment;
  readonly cwd: string;
  readonly home: string;
  /** The value of `uhaa run --model`. */
  readonly model: string | undefined;
  readonly ports: RunPorts;
  /** Plans a private file with this content, and returns its path. The file is removed when the run ends. */
  file(name: string, content: string): string;
}

export interface LaunchChanges {
  /** The agent's complete arguments, which replace the user's. */
  readonly args?: readonly string[];
  readonly env?: Environment;
}

/** How one agent is pointed at the proxy. It may read the user's files, and never writes them. */
export interface Recipe {
  /** The program's name. */
  readonly command: string;
  /** The names that a launcher such as `npx` knows it by. A scope is needed only where two agents share a name. */
  readonly packages?: readonly string[];
  readonly title: string;
  readonly triedVersion: string;
  /** Where the agent keeps its settings, history and login, which it may write when it is confined. */
  state(env: Environment, home: string): string[];
  prepare(launch: Launch): Promise<LaunchChanges>;
}

export function cannotFollow({ command }: Launch, why: string): UsageError {
  return new UsageError(
    `${command} cannot be put behind the proxy: ${why}. Name its model server with --upstream or OPENAI_BASE_URL`,
  );
}

/** Picks the model for an agent that is redirected from its own provider. `own` is the model that it would have used there. */
export function requireModel({ command, model, env }: Launch, own: string | undefined): string {
  const chosen = model ?? own ?? env.OPENAI_MODEL;
  if (chosen) return chosen;
  throw new UsageError(`${command} needs to be told which model to ask for; give it as "uhaa run --model NAME"`);
}
