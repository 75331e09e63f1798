import { existsSync, realpathSync } from 'node:fs';
import { isObject } from '../../base/json.ts';
import { HOOK_SCRIPT } from '../paths.ts';
import type { Item, ListPath } from './yaml-list.ts';

export const EVENT = 'pre_tool_call';
export const HOOKS: ListPath = ['hooks', EVENT];
export const TIMEOUT_SECONDS = 10;

/** Links that a package manager keeps pointing at its newest Node, where the real path names a version. */
const LASTING_NODES = ['/opt/homebrew/bin/node', '/home/linuxbrew/.linuxbrew/bin/node', '/usr/local/bin/node'];

export type OwnEntry = Record<string, unknown> & { readonly command: string };

/** Holds for a hook's entry and for its consent alike. */
export function isOwn(entry: unknown): entry is OwnEntry {
  if (!isObject(entry) || typeof entry.command !== 'string') return false;
  return wordsOf(entry.command)[1]?.endsWith(`/${HOOK_SCRIPT}`) ?? false;
}

export function failsClosed(entry: OwnEntry): boolean {
  return wordsOf(entry.command).includes('--fail-closed');
}

/** Hermes's own `fail_closed` covers what the script cannot: a command that does not start, or does not end. */
export function entryFor(node: string, script: string, failClosed: boolean): Item & OwnEntry {
  const command = [node, script, ...(failClosed ? ['--fail-closed'] : [])].map(quoted).join(' ');
  return { command, timeout: TIMEOUT_SECONDS, ...(failClosed && { fail_closed: true }) };
}

export function lastingNode(): string {
  return LASTING_NODES.find((link) => existsSync(link) && realpathSync(link) === process.execPath) ?? process.execPath;
}

/** Hermes splits a command as a shell would, but runs none. */
export function wordsOf(command: string): string[] {
  const words = command.match(/(?:'[^']*'|"[^"]*"|[^\s'"])+/g) ?? [];
  return words.map((word) => word.replace(/'([^']*)'|"([^"]*)"/g, '$1$2'));
}

function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}
