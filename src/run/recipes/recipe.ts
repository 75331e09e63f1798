import { UsageError } from '../../base/errors.ts';
import type { Environment } from '../../config/sources.ts';
import type { Program } from './launchers.ts';
import type { RunPorts } from './ports.ts';

/** An agent about to be started. */
export interface Launch {
  /** The agent's name, for messages. */
  readonly command: string;
  readonly program: Program;
  /** The agent's own, without a launcher's. */
  readonly args: readonly string[];
  /** As the user had it. */
  readonly env: Environment;
  readonly cwd: string;
  readonly home: string;
  /** `--model`. */
  readonly model: string | undefined;
  readonly ports: RunPorts;
  /** Answers the path of a private file with this content, which lasts as long as the run. */
  file(name: string, content: string): string;
}

export interface Changes {
  /** The whole list, in place of the user's. */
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
  prepare(launch: Launch): Promise<Changes>;
}

export function cannotFollow({ command }: Launch, why: string): UsageError {
  return new UsageError(
    `${command} cannot be put behind the proxy: ${why}. Name its model server with --upstream or OPENAI_BASE_URL`,
  );
}

/** For an agent that is taken off its own provider. `own` is the model that it would have used there. */
export function requireModel({ command, model, env }: Launch, own: string | undefined): string {
  const chosen = model ?? own ?? env.OPENAI_MODEL;
  if (chosen) return chosen;
  throw new UsageError(`${command} needs to be told which model to ask for; give it as "uhaa run --model NAME"`);
}
