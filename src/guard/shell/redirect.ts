import type { Redirection } from 'unbash';
import { DOWNLOAD } from '../marks.ts';
import { type Channel, Pipe, socket, TERMINAL } from './channels.ts';
import { expandHereDocument, expandText } from './expand.ts';
import type { Shell } from './shell.ts';

/** Applies the redirections in order, and returns a function that undoes them. */
export function redirect(shell: Shell, redirections: readonly Redirection[]): () => void {
  const replaced = new Map<number, Channel>();
  for (const redirection of redirections) {
    const { descriptor, operator } = redirection;
    const channel = channelOf(shell, redirection);
    if (descriptor?.type === 'FileDescriptorVariable') {
      // `{name}>&-` closes the descriptor that the variable holds.
      if (channel === TERMINAL) shell.descriptors.delete(Number(shell.variables.get(descriptor.name)?.values[0]));
      else shell.variables.set(descriptor.name, [String(shell.attach(channel))]);
      continue;
    }
    const numbers = operator.startsWith('&') ? [1, 2] : [descriptor?.value ?? (operator.startsWith('<') ? 0 : 1)];
    for (const number of numbers) {
      if (!replaced.has(number)) replaced.set(number, shell.channel(number));
      shell.descriptors.set(number, channel);
    }
  }
  return () => {
    for (const [number, channel] of replaced) shell.descriptors.set(number, channel);
  };
}

function channelOf(shell: Shell, redirection: Redirection): Channel {
  if (redirection.type === 'HereDoc') return new Pipe(expandHereDocument(shell, redirection));
  const target = redirection.target ? expandText(shell, redirection.target) : '';
  const { operator } = redirection;
  if (operator === '<<<') return new Pipe(`${target}\n`);
  if (operator.endsWith('&')) {
    if (target === '-') return TERMINAL;
    const [, number, moved] = /^(\d+)(-)?$/.exec(target) ?? [];
    const channel = shell.channel(Number(number));
    if (moved) shell.descriptors.delete(Number(number));
    if (number) return channel;
  }
  // `/dev/tcp` and `/dev/udp` exist only in the shell's redirections, so they are handled here and not in `open`.
  const address = /^\/dev\/(?:tcp|udp)\/(.+)/.exec(target)?.[1];
  const peer = address && socket(shell.machine, address);
  if (peer) return operator === '<' ? { ...peer, read: () => DOWNLOAD } : peer;
  if (operator === '<' || operator === '<&') return shell.open(target, 'read');
  return shell.open(target, operator === '<>' || operator.endsWith('>>') ? 'append' : 'write');
}
