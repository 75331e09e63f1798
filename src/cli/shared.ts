import { type Command, InvalidArgumentError, Option } from 'commander';
import { parseDuration, parseSince } from '../base/units.ts';
import type { SettingSources } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import { PRESET_NAMES } from '../policy/policy.ts';

/** A command sets `process.exitCode` to one of these, or throws a `UserError` (failure) or a `UsageError` (usage). */
export const EXIT = { ok: 0, failure: 1, usage: 2, stopped: 3 } as const;

export function configOption(): Option {
  return new Option('--config <file>', 'the configuration file (default: UHAA_CONFIG, or config.yaml in UHAA_HOME)');
}

export function upstreamOption(): Option {
  return new Option('--upstream <url>', 'the model server (default: http://localhost:11434)');
}

export function policyOption(): Option {
  return new Option('--policy <preset>', `the preset: ${PRESET_NAMES.join(', ')}`);
}

export function jsonOption(): Option {
  return new Option('--json', 'print JSON');
}

/** Reads an option's value, such as `1h30m`, as milliseconds. */
export function durationArgument(text: string): number {
  const ms = parseDuration(text);
  if (!ms) throw new InvalidArgumentError('Use a time with its unit, such as 30m, 1h30m or 7d.');
  return ms;
}

/** The option's value is parsed into a time in milliseconds since 1970. */
export function sinceOption(description: string): Option {
  return new Option('--since <when>', `${description}: a time such as 7d, or a UTC date`).argParser((text) => {
    const since = parseSince(text);
    if (since === undefined)
      throw new InvalidArgumentError('Use a time with its unit, such as 30m or 7d, or a date such as 2026-03-01.');
    return since;
  });
}

export function clientOption(description = 'show only this client'): Option {
  return new Option('--client <name>', description);
}

/** For `.addHelpText('after', …)`. */
export function examples(...lines: string[]): string {
  return `\nExample${lines.length > 1 ? 's' : ''}:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

/** The environment and the setting flags, whether they came before the command's name or after it. */
export function settingSources(command: Command): SettingSources {
  const inherited = command.parent ? settingSources(command.parent).flags : {};
  return { flags: { ...inherited, ...command.opts() }, env: process.env };
}

/** Loads the settings without requiring any API key, for a command that only reads the store or the policy. */
export async function readSettings(command: Command): Promise<Settings> {
  const { loadSettings } = await import('../config/load.ts');
  return loadSettings({ ...settingSources(command), keys: 'none' });
}

export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value, null, 2)}\n`);
}
