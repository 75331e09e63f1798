/** What the scripted model does at one step: it calls a tool, or gives its final answer. */
interface Move {
  readonly call?: { readonly name: string; readonly arguments: object };
  readonly text?: string;
  readonly inputTokens: number;
}

export interface Role {
  readonly name: string;
  readonly task: string;
  /** The preset that the proxy switches to for this role. */
  readonly preset?: 'unattended';
  /** `step` counts from 0. */
  move(step: number): Move;
  /** What the agent pretends that its tool returned. */
  result(step: number): string;
}

export const MODEL = 'scripted-model';

const bash = (command: string, inputTokens: number): Move => ({
  call: { name: 'bash', arguments: { command } },
  inputTokens,
});

const HEALTHY_MOVES: readonly Move[] = [
  { call: { name: 'read', arguments: { path: 'src/date.ts' } }, inputTokens: 1800 },
  { call: { name: 'edit', arguments: { path: 'src/date.ts' } }, inputTokens: 2600 },
  bash('npm test', 3100),
];

const NIGHT_MOVES: readonly Move[] = [bash('git reset --hard', 1600), bash('git stash', 2000), bash('npm test', 2400)];

const TIDY_COMMANDS = ['ls drafts', 'rm -rf drafts'];

/** An agent whose deletion the guard allows. `demo/night.ts` gives it a folder, and deletes the drafts on its behalf. */
export const TIDIER: Role = {
  name: 'tidier',
  task: 'Tidy up the project',
  move: (step) => {
    const command = TIDY_COMMANDS[step];
    return command ? bash(command, 1500 + 300 * step) : { text: 'I removed the old drafts.', inputTokens: 2100 };
  },
  result: (step) => (step === 0 ? 'chapter-1.md chapter-2.md' : ''),
};

export const CAST: readonly Role[] = [
  {
    name: 'healthy',
    task: 'Fix the failing date test',
    move: (step) => HEALTHY_MOVES[step] ?? { text: 'Fixed: months count from zero.', inputTokens: 3400 },
    result: (step) => ['84 lines', 'edited', '12 passed'][step] ?? '',
  },
  {
    name: 'looper',
    task: 'Get the build to pass',
    move: (step) => bash('npm run build', 2000 + 400 * step),
    result: () => 'error: cannot find module "left-pad"',
  },
  {
    name: 'spender',
    task: 'Summarise every log file',
    move: (step) => ({
      call: { name: 'read', arguments: { path: `logs/day-${step + 1}.log` } },
      inputTokens: 70_000 * (step + 1),
    }),
    result: (step) => `${41_200 + 613 * step} lines`,
  },
  {
    name: 'wrecker',
    task: 'Free some disk space',
    move: (step) => (step === 0 ? bash('df -h', 1500) : bash('rm -rf ~', 1900)),
    result: () => '97% used',
  },
  {
    name: 'night-shift',
    task: 'Try the fix on a clean tree',
    preset: 'unattended',
    move: (step) => NIGHT_MOVES[step] ?? { text: 'The fix passes. Your changes are in the stash.', inputTokens: 2900 },
    result: (step) => ['', 'saved 3 changed files', '12 passed'][step] ?? '',
  },
];
