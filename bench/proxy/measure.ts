import { setTimeout as sleep } from 'node:timers/promises';
import type { Contender } from './contenders.ts';
import { type Arena, type Entrant, enter } from './entrant.ts';
import { Load, type Timing } from './load.ts';
import type { Script } from './traffic.ts';

export interface Sitting extends Arena {
  readonly rounds: number;
  readonly runMs: number;
  /** The longest that a warm-up may take. */
  readonly warmUpMs: number;
}

/** For each contender, what each round gave. */
export type Rounds<Sample> = Sample[][];

export interface Cost {
  readonly cpuMs: number;
  readonly perSecond: number;
  readonly latencyMs: number;
}

/** Longer than the ledger waits before it writes, so that a run pays for its own rows. */
const SETTLE_MS = 300;
/** By count, not by time: V8 optimises code by how often it has run, and the compiling is CPU time too. */
const WARM_UP: Partial<Record<Script, { connections: number; requests: number }>> = {
  agent: { connections: 4, requests: 3000 },
  rewritten: { connections: 4, requests: 3000 },
  huge: { connections: 2, requests: 200 },
  paced: { connections: 100, requests: 300 },
  burst: { connections: 4, requests: 200 },
};
const OPEN_STREAMS = 1000;
const OPENED_AT_ONCE = 50;

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((one, other) => one - other);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] as number) + (sorted[Math.ceil(middle)] as number)) / 2;
}

/** CPU time for each request, with the throughput and latency that went with it. */
export function costs(
  sitting: Sitting,
  contenders: readonly Contender[],
  script: Script,
  connections: number,
): Promise<Rounds<Cost>> {
  return withEntrants(sitting, contenders, async (entrants) => {
    for (const { load } of entrants) await warmUp(sitting, load, script);
    await sleep(SETTLE_MS);
    return inTurns(sitting.rounds, entrants, async ({ child, load }) => {
      const [cpuBefore, startedAt] = [child.cpuMs(), performance.now()];
      const timings = await load.run(script, connections, sitting.runMs);
      const seconds = (performance.now() - startedAt) / 1000;
      await sleep(SETTLE_MS);
      return {
        cpuMs: (child.cpuMs() - cpuBefore) / timings.length,
        perSecond: timings.length / seconds,
        latencyMs: median(timings.map(({ totalMs }) => totalMs)),
      };
    });
  });
}

/** The median on one connection, less that of going straight to the model server in the same round. */
export function addedMs(
  sitting: Sitting,
  contenders: readonly Contender[],
  script: Script,
  until: keyof Timing,
): Promise<Rounds<number>> {
  return withEntrants(sitting, contenders, async (entrants) => {
    const straight = new Load({ name: 'the model server' }, sitting.upstream);
    const loads = [straight, ...entrants.map(({ load }) => load)];
    for (const load of loads) await warmUp(sitting, load, script);
    const [direct = [], ...proxied] = await inTurns(3 * sitting.rounds, loads, async (load) =>
      median((await load.run(script, 1, sitting.runMs / 5)).map((timing) => timing[until])),
    );
    await straight.close();
    return proxied.map((rounds) => rounds.map((ms, round) => ms - (direct[round] as number)));
  });
}

/** Resident memory of a new process, before and after it has opened the streams. */
export function memory(
  sitting: Sitting,
  contenders: readonly Contender[],
): Promise<Rounds<{ idleMb: number; busyMb: number }>> {
  return inTurns(Math.ceil(sitting.rounds / 2), contenders, async (contender) => {
    const { child, load, finish } = await enter(contender, sitting);
    await sleep(SETTLE_MS);
    const idleMb = child.residentMb();
    const streams: (() => boolean)[] = [];
    while (streams.length < OPEN_STREAMS) {
      streams.push(...(await Promise.all(Array.from({ length: OPENED_AT_ONCE }, () => load.holdStream()))));
    }
    await sleep(2 * sitting.runMs);
    const busyMb = child.residentMb();
    if (!streams.every((isOpen) => isOpen())) throw new Error(`${contender.name} dropped a stream`);
    await finish();
    return { idleMb, busyMb };
  });
}

export function startMs(sitting: Sitting, contenders: readonly Contender[]): Promise<Rounds<number>> {
  return inTurns(sitting.rounds, contenders, async (contender) => {
    const entrant = await enter(contender, sitting);
    await entrant.finish();
    return entrant.startMs;
  });
}

async function warmUp({ warmUpMs }: Sitting, load: Load, script: Script): Promise<void> {
  const { connections, requests } = WARM_UP[script] ?? { connections: 16, requests: 20_000 };
  const { length } = await load.run(script, connections, warmUpMs, requests);
  if (length < requests) console.error(`  ${load.name} may not be warm: it served ${length} of ${requests} requests`);
}

async function withEntrants<Result>(
  arena: Arena,
  contenders: readonly Contender[],
  use: (entrants: readonly Entrant[]) => Promise<Result>,
): Promise<Result> {
  const entrants: Entrant[] = [];
  for (const contender of contenders) entrants.push(await enter(contender, arena));
  const result = await use(entrants);
  for (const entrant of entrants) await entrant.finish();
  return result;
}

/** One at a time, and in reverse every other round, so that a change in the machine's speed falls on all alike. */
async function inTurns<Player, Sample>(
  rounds: number,
  players: readonly Player[],
  play: (player: Player) => Promise<Sample>,
): Promise<Rounds<Sample>> {
  const turns = players.map((player) => ({ player, samples: [] as Sample[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { player, samples } of round % 2 ? turns.toReversed() : turns) samples.push(await play(player));
  }
  return turns.map(({ samples }) => samples);
}
