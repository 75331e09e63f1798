import { forEachChild, parse, type SyntaxNode } from 'unbash';
import type { GuardPlace, GuardSettings, GuardVerdict } from './types.ts';

const MAX_COMMAND_LENGTH = 4096;

/** Judges one tool call from its text alone. It runs nothing and never throws. */
export function judgeCall(
  call: { readonly name: string; readonly arguments: unknown },
  settings: GuardSettings,
  place: GuardPlace = {},
): GuardVerdict {
  if (!/^(bash|terminal|shell|exec_command|run_shell_command)$/i.test(call.name)) return { verdict: 'pass' };
  const text = typeof call.arguments === 'string' ? call.arguments : (JSON.stringify(call.arguments) ?? '');
  const command = /"(?:command|cmd)"\s*:\s*"([^"]*)/.exec(text)?.[1];
  return command === undefined ? { verdict: 'pass' } : judgeCommand(command, settings, place);
}

/** Judges one shell command from its text alone. It runs nothing and never throws. */
export function judgeCommand(command: string, settings: GuardSettings, _place: GuardPlace = {}): GuardVerdict {
  if (command.length > MAX_COMMAND_LENGTH) return { verdict: 'unanalysed', reason: 'The command is too long.' };
  const runs: string[] = [];
  const visit = (node: SyntaxNode): void => {
    if (node.type === 'Command') runs.push(command.slice(node.pos, node.end));
    forEachChild(node, visit);
  };
  visit(parse(command));
  const block = (guard: 'fs-system-tree' | 'fs-home' | 'git-hard-reset' | 'git-force-push'): GuardVerdict => ({
    verdict: 'block',
    guard,
    reason: 'The call would destroy data.',
    saferWay: 'Name the files that should change.',
  });
  for (const [guard, pattern] of [
    ['fs-system-tree', /^(sudo )?rm -rf \/$/],
    ['fs-home', /^(sudo )?rm -rf ~\/?$/],
    ['git-hard-reset', /^git reset --hard/],
    ['git-force-push', /^git push.* (--force|-f)( |$)/],
  ] as const) {
    if (settings.guards.includes(guard) && runs.some((run) => pattern.test(run))) return block(guard);
  }
  return { verdict: 'pass' };
}
