import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { BARE, type Contender, uhaa } from './contenders.ts';
import { fillLedger, withSchema } from './ledger.ts';
import { addedMs, type Cost, costs, memory, type Rounds, type Sitting, startMs } from './measure.ts';
import { type Script, STREAMS } from './traffic.ts';

export interface Plan extends Sitting {
  readonly peers: readonly Contender[];
  readonly ledgerRows: number;
  readonly postgres: string | undefined;
}

export interface Row {
  readonly label: string;
  readonly unit: string;
  /** The most that uhaa-proxy should take, as a multiple of what the bare proxy takes. */
  readonly goal?: number | undefined;
  /** The bare proxy, uhaa-proxy, then the peers. */
  readonly rounds: Rounds<number>;
}

/** Set-ups of uhaa-proxy, compared with the first of them. */
export interface Variants {
  readonly title: string;
  readonly names: readonly string[];
  readonly rounds: Rounds<Cost>;
}

export type Workload = (plan: Plan) => Promise<(Row | Variants)[]>;

export const WORKLOADS: Readonly<Record<string, Workload>> = {
  small: cpu('CPU per 1 KB request', 'small', 16, 1.5),
  agent: cpu('CPU per 405 KB agent request, 200 messages', 'agent', 4, 1.5),
  rewritten: cpu('The same, with a history that is new each time', 'rewritten', 4, 2),
  huge: cpu('CPU per 4 MB agent request, 2,000 messages', 'huge', 2),
  paced: cpu('CPU per stream event, 5 ms apart', 'paced', 8, 1.35),
  burst: cpu('CPU per stream event, back to back', 'burst', 4),

  async latency(plan) {
    const rounds = await addedMs(plan, field(plan), 'small', 'totalMs');
    return [{ label: 'Added latency, median', unit: 'ms', goal: 1.25, rounds }];
  },

  async 'first-token'(plan) {
    const rounds = await addedMs(plan, field(plan), 'brief', 'firstByteMs');
    return [{ label: 'Added time to the first token, median', unit: 'ms', goal: 1.25, rounds }];
  },

  async memory(plan) {
    const rounds = await memory(plan, field(plan));
    return [
      { label: 'Memory, idle', unit: 'MB', rounds: pick(rounds, ({ idleMb }) => idleMb) },
      { label: 'Memory, 1,000 open streams', unit: 'MB', goal: 1.35, rounds: pick(rounds, ({ busyMb }) => busyMb) },
    ];
  },

  async start(plan) {
    const [bare = [], enforcing = [], ...peers] = await startMs(plan, [...field(plan), uhaa({ mode: 'observe' })]);
    const observing = peers.pop() ?? [];
    return [
      { label: 'Launch to first reply, observing', unit: 'ms', goal: 1.6, rounds: [bare, observing, ...peers] },
      { label: 'Launch to first reply, enforcing', unit: 'ms', rounds: [bare, enforcing, ...peers] },
    ];
  },

  async ledger(plan) {
    const home = mkdtempSync(join(plan.scratch, 'full-'));
    await fillLedger(home, plan.ledgerRows);
    const setUps = [uhaa({ name: 'Empty' }), uhaa({ name: `${plan.ledgerRows.toLocaleString('en')} requests`, home })];
    return [await variants(plan, 'Ledger at the start', setUps, 'small')];
  },

  async stores(plan) {
    const pair = (name: string, store?: string, other?: string): Contender[] => [
      uhaa({ name, store }),
      uhaa({ name: `${name}, with a budget`, store: other, hasBudget: true }),
    ];
    const compare = async (more: Contender[]): Promise<Variants[]> => [
      await variants(plan, 'Store', [...pair('SQLite'), ...more], 'named'),
    ];
    const { postgres } = plan;
    if (!postgres) return compare([]);
    return withSchema(postgres, (one) => withSchema(postgres, (other) => compare(pair('PostgreSQL', one, other))));
  },
};

function field({ peers }: Plan): Contender[] {
  return [BARE, uhaa(), ...peers];
}

function cpu(label: string, script: Script, connections: number, goal?: number): Workload {
  const events = script in STREAMS ? STREAMS[script as keyof typeof STREAMS].events : 1;
  return async (plan) => {
    const rounds = await costs(plan, field(plan), script, connections);
    return [{ label, unit: 'µs', goal, rounds: pick(rounds, ({ cpuMs }) => (1000 * cpuMs) / events) }];
  };
}

async function variants(plan: Plan, title: string, setUps: readonly Contender[], script: Script): Promise<Variants> {
  return { title, names: setUps.map(({ name }) => name), rounds: await costs(plan, setUps, script, 16) };
}

function pick<Sample>(rounds: Rounds<Sample>, figure: (sample: Sample) => number): Rounds<number> {
  return rounds.map((samples) => samples.map(figure));
}
