import { setTimeout as sleep } from 'node:timers/promises';
import type { UnitaresStandIn } from '../support/unitares.ts';
import type { Dice } from './dice.ts';

type Outage = (unitares: UnitaresStandIn, dice: Dice) => unknown;

const OUTAGES: Record<string, Outage> = {
  hangs: (unitares) => unitares.hang(),
  'refuses check-ins': (unitares, dice) => {
    unitares.failWith = dice.pick(['rate_limit', 'lock', 'pool', { nonsense: [null] }] as const);
  },
  'answers garbage': (unitares, dice) => {
    unitares.intercept = (_request, response) =>
      response
        .writeHead(dice.pick([200, 500, 503]), { 'content-type': dice.pick(['application/json', 'text/event-stream']) })
        .end('data: {"jsonrpc":'.repeat(dice.below(5000)));
  },
  restarts: async (unitares, dice) => {
    await unitares.stop();
    if (dice.percent(50)) unitares.loseBindings();
  },
};

/** Takes UNITARES through each outage in turn, with a spell of health between, until `isOver`. Returns their count. */
export async function plague(unitares: UnitaresStandIn, dice: Dice, turn: number, isOver: () => boolean) {
  const outages = Object.values(OUTAGES);
  let count = 0;
  for (; !isOver(); count++) {
    await outages[(turn + count) % outages.length]?.(unitares, dice);
    await sleep(300 + dice.below(1200));
    unitares.release();
    unitares.failWith = unitares.intercept = undefined;
    await unitares.start().catch(() => {});
    await sleep(500 + dice.below(2500));
  }
  return count;
}
