import type { Command } from 'commander';

interface CommandModule {
  /** Adds the command with `program.command(name)`, so that it inherits the program's handling of errors. */
  register(program: Command): void;
}

/** In the order of `--help`. A command's file, with all that it imports, is loaded only when it is named. */
export const COMMANDS: Readonly<Record<string, () => Promise<CommandModule>>> = {
  demo: () => import('./demo.ts'),
  init: () => import('./init.ts'),
  check: () => import('./check.ts'),
  run: () => import('./run.ts'),
  report: () => import('./report.ts'),
  diff: () => import('./diff.ts'),
  undo: () => import('./undo.ts'),
  console: () => import('./console.ts'),
  fleet: () => import('./fleet.ts'),
  logs: () => import('./logs.ts'),
  usage: () => import('./usage.ts'),
  keys: () => import('./keys.ts'),
  coverage: () => import('./coverage.ts'),
  pending: () => import('./pending.ts'),
  approve: async () => (await import('./answer.ts')).approve,
  deny: async () => (await import('./answer.ts')).deny,
  kill: () => import('./kill.ts'),
  resume: () => import('./resume.ts'),
  grant: () => import('./grant.ts'),
  revoke: () => import('./revoke.ts'),
  replay: () => import('./replay.ts'),
  hook: () => import('./hook.ts'),
  guard: () => import('./guard.ts'),
  spec: () => import('./spec.ts'),
};
