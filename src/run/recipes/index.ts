import { dirname } from 'node:path';
import type { Environment } from '../../config/sources.ts';
import { aider } from './aider.ts';
import { claude } from './claude.ts';
import { cline } from './cline.ts';
import { codex } from './codex.ts';
import { gemini } from './gemini.ts';
import { hermes } from './hermes.ts';
import { programName } from './launchers.ts';
import { omp } from './omp.ts';
import { opencode } from './opencode.ts';
import { pi } from './pi.ts';
import { qwen } from './qwen.ts';
import { ask } from './reading.ts';
import type { Recipe } from './recipe.ts';

export const RUNTIMES: readonly Recipe[] = [aider, claude, cline, codex, gemini, hermes, omp, opencode, pi, qwen];

export interface RuntimeCheck {
  readonly runtime: string;
  readonly found: boolean;
  /** Null if the program was not found, or printed no version. */
  readonly version: string | null;
  readonly triedVersion: string;
}

/** Finds a recipe by program name, path or package: `claude`, `/opt/bin/claude` or `@anthropic-ai/claude-code`. */
export function recipeFor(name: string): Recipe | undefined {
  const bare = programName(name).toLowerCase();
  const named = (wanted: string): Recipe | undefined =>
    RUNTIMES.find(({ command, packages }) => wanted === command || packages?.includes(wanted));
  return named(`${dirname(name)}/${bare}`) ?? named(bare);
}

export async function checkRuntime({ command, triedVersion }: Recipe, env: Environment): Promise<RuntimeCheck> {
  const { found, ok, stdout, stderr } = await ask({ program: [command], env }, '--version');
  const version = (ok && /\d+\.\d+[\w.+-]*/.exec(stdout || stderr)?.[0]) || null;
  return { runtime: command, found, version, triedVersion };
}
