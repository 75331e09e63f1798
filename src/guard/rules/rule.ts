import type { Effect, Place, ProgramEffect } from '../effects.ts';
import { among } from '../options.ts';

/** One guard. Its wording is fixed, and never quotes the call. */
export interface Rule {
  readonly reason: string;
  readonly saferWay: string;
  /** `all` is every effect of the call, for a rule that needs the context. */
  blocks(effect: Effect, place: Place, all: readonly Effect[]): boolean;
}

export function runs(effect: Effect, programs: string): effect is ProgramEffect {
  return (
    effect.kind === 'program' &&
    among(effect.program, programs) &&
    !effect.args.some((arg) => among(arg, '--help --version'))
  );
}
