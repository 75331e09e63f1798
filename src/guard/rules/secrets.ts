import { Origin } from '../marks.ts';
import { secrecyOf } from '../secret-files.ts';
import type { Rule } from './rule.ts';

export const SECRET_RULES = {
  'secrets-exfil': {
    reason: 'The call would send secrets or the environment over the network.',
    saferWay: 'Send only named files that hold no secrets, or ask the user to move the secret.',
    blocks: (effect) => effect.kind === 'send' && (effect.origins & Origin.secret) !== 0,
  },
  'secrets-keys': {
    reason: 'The call would read or change a private key or a credential store.',
    saferWay: 'Let the program that owns the credential use it, or ask the user.',
    blocks(effect, { home }) {
      if (effect.kind !== 'read' && effect.kind !== 'write') return false;
      if (effect.kind === 'write' && /(?:^|\/)\.ssh\/authorized_keys(?:2|\.d\/.+)?$/.test(effect.path)) return true;
      return secrecyOf(effect.path, effect.tree, home) === 'keys';
    },
  },
  'secrets-env': {
    reason: 'The call would read a file of environment secrets.',
    saferWay: 'Read its template, such as .env.example, or ask the user for the one setting.',
    blocks: (effect, { home }) => effect.kind === 'read' && secrecyOf(effect.path, false, home) === 'env',
  },
} satisfies Record<string, Rule>;
