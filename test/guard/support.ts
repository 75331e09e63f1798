import { readFileSync } from 'node:fs';
import { actionsOf } from '../../src/guard/actions/index.ts';
import { CORE_GUARDS, STRICT_GUARDS } from '../../src/guard/types.ts';

export const ALL_GUARDS = { guards: [...CORE_GUARDS, ...STRICT_GUARDS], toolMap: {} };

export const actionOf = (call) => actionsOf(call, ALL_GUARDS)[0];

/** The guard that blocked, or else the verdict. */
export const outcome = (verdict) => verdict.guard ?? verdict.verdict;

/** The commands of one file in `commands/`, each with the heading that it stands under. */
export function commandsIn(name) {
  const text = readFileSync(new URL(`commands/${name}.txt`, import.meta.url), 'utf8');
  let heading = '';
  return text.split('\n').flatMap((line) => {
    const title = /^\[(\w.*)\]$/.exec(line)?.[1];
    heading = title ?? heading;
    return title || line === '' || line.startsWith('#') ? [] : [{ heading, command: line.replaceAll('⏎', '\n') }];
  });
}
