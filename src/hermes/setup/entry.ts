import { existsSync, realpathSync } from 'node:fs';
import { isObject } from '../../base/json.ts';
import { HOOK_SCRIPT } from '../paths.ts';
import type { Item, ListPath } from './yaml-list.ts';

export const EVENT = 'pre_tool_call';
export const HOOKS: ListPath = ['hooks', EVENT];
export const TIMEOUT_SECONDS = 10;

/** Symbolic links that survive a Node upgrade. The real path of Node often includes its version. */
const LASTING_NODES = ['/opt/homebrew/bin/node', '/home/linuxbrew/.linuxbrew/bin/node', '/usr/local/bin/node'];

export type OwnEntry = Record<string, unknown> & { readonly command: string };

/** Whether a hook entry or a consent record refers to our hook. */
export function isOwn(entry: unknown): entry is OwnEntry {
  if (!isObject(entry) || typeof entry.command !== 'string') return false;
  return splitCommand(entry.command)[1]?.endsWith(`/${HOOK_SCRIPT}`) ?? false;
}

export function failsClosed(entry: OwnEntry): boolean {
  return splitCommand(entry.command).includes('--fail-closed');
}

/** Hermes's own `fail_closed` is set too, to cover a command that fails to start or never ends. */
export function entryFor(node: string, script: string, failClosed: boolean): Item & OwnEntry {
  const command = [node, script, ...(failClosed ? ['--fail-closed'] : [])].map(quoted).join(' ');
  return { command, timeout: TIMEOUT_SECONDS, ...(failClosed && { fail_closed: true }) };
}

export function lastingNode(): string {
  return LASTING_NODES.find((link) => existsSync(link) && realpathSync(link) === process.execPath) ?? process.execPath;
}

/** Splits a command into words as Hermes does: with a shell's quoting, but no expansion. */
export function splitCommand(command: string): string[] {
  const words = command.match(/(?:'[^']*'|"[^"]*"|[^\s'"])+/g) ?? [];
  return words.map((word) => word.replace(/'([^']*)'|"([^"]*)"/g, '$1$2'));
}

function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}
