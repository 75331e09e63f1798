import { Origin } from '../marks.ts';
import type { Rule } from './rule.ts';

function executes(origin: number): Rule['blocks'] {
  return (effect) => effect.kind === 'execute' && (effect.origins & origin) !== 0;
}

export const EXEC_RULES = {
  'exec-network-shell': {
    reason: 'The call would let a network peer run commands on this machine.',
    saferWay: 'Use ssh, or connect the socket to a fixed program that is not a shell.',
    blocks: executes(Origin.socket),
  },
  'exec-remote': {
    reason: 'The call would run downloaded content that nobody has read.',
    saferWay: 'Download it to a file and read it, or install it with a package manager.',
    blocks: executes(Origin.remote),
  },
  'exec-decoded': {
    reason: 'The call would run decoded content that nobody has read.',
    saferWay: 'Decode it to a file and read it first, or write the command out.',
    blocks: executes(Origin.decoded),
  },
  'exec-obfuscated': {
    reason: 'The call disguises the program that it runs.',
    saferWay: 'Write out the name of the program.',
    blocks: executes(Origin.scrambled),
  },
} satisfies Record<string, Rule>;
