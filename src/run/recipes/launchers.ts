// Finds the agent in a command such as `npx -y @openai/codex@latest exec` or `uvx --from aider-chat aider`.
import { basename } from 'node:path';

export type Program = readonly [command: string, ...args: string[]];

export interface Invocation {
  /** What starts the agent: its own command, or a launcher with its arguments. */
  readonly program: Program;
  /** The agent's program or package, as it was typed. */
  readonly agent: string;
  /** The agent's own arguments. */
  readonly args: readonly string[];
}

interface Launchers {
  readonly commands: readonly string[];
  /** The launchers' options that take the next argument as a value. */
  readonly valued: readonly string[];
}

const LAUNCHERS: readonly Launchers[] = [
  {
    commands: [
      ...['npx', 'npm exec', 'npm x', 'bunx', 'bun x'],
      ...['pnpx', 'pnpm dlx', 'pnpm exec', 'yarn dlx', 'yarn exec'],
    ],
    valued: `-p --package -c --call -w --workspace -C --dir --cwd --prefix -F --filter --registry --cache --userconfig
      --loglevel --reporter --node-options --script-shell --allow-build --before`.split(/\s+/),
  },
  {
    commands: ['uvx', 'uv tool run', 'uv run', 'pipx run', 'python -m'],
    valued:
      `--from --spec -w --with --with-editable --with-requirements -p --python -c --constraints --overrides --index
      -i --index-url --default-index --extra-index-url --index-strategy -f --find-links --pip-args --env-file --directory
      --project --cache-dir --config-file --python-preference --prerelease --resolution --exclude-newer --refresh-package
      -P --upgrade-package --reinstall-package --link-mode --color --extra --group --package`.split(/\s+/),
  },
];

/** Commands that run the rest of their line unchanged. `operands` counts the wrapper's own, such as `8h` in `timeout 8h`. */
const WRAPPERS = new Map([
  ['timeout', { valued: ['-k', '--kill-after', '-s', '--signal'], operands: 1 }],
  ['nice', { valued: ['-n', '--adjustment'], operands: 0 }],
  ['nohup', { valued: [], operands: 0 }],
  ['caffeinate', { valued: ['-t', '-w'], operands: 0 }],
]);

export function invocationOf(command: string, args: readonly string[]): Invocation {
  const wrapper = WRAPPERS.get(programName(command));
  const at = wrapper && operandsIn(args, wrapper.valued)[wrapper.operands];
  if (at === undefined) return launchedBy(command, args);
  const inner = invocationOf(args[at] ?? '', args.slice(at + 1));
  return { ...inner, program: [command, ...args.slice(0, at), ...inner.program] };
}

function launchedBy(command: string, args: readonly string[]): Invocation {
  const launcher = programName(command).replace(/^python[\d.]+$/, 'python');
  for (const { commands, valued } of LAUNCHERS) {
    const operands = operandsIn(args, valued);
    for (const [name, ...verbs] of commands.map((each) => each.split(' '))) {
      const at = operands[verbs.length];
      const matches = name === launcher && verbs.every((verb, index) => args[operands[index] ?? -1] === verb);
      if (!matches || at === undefined) continue;
      const agent = args[at] ?? '';
      const [lead, own] = launcher === 'npm' ? splitForNpm(args, at, operands) : splitAfter(args, at);
      return { program: [command, ...lead], agent, args: own };
    }
  }
  return { program: [command], agent: command, args };
}

/** `/opt/bin/codex.js`, `@openai/codex@latest` and `codex[extra]==1.0` all give `codex`. */
export function programName(name: string): string {
  return basename(name).replace(/[@=<>~![].*|\.(?:exe|cmd|[cm]?js)$/i, '');
}

/** The positions of the arguments that are neither options nor their values. Python's `-m` counts as one. */
function operandsIn(args: readonly string[], valued: readonly string[]): number[] {
  const isOperand = (arg: string): boolean => arg === '-m' || !arg.startsWith('-');
  return args.flatMap((arg, index) => (isOperand(arg) && !valued.includes(args[index - 1] ?? '') ? [index] : []));
}

function splitAfter(args: readonly string[], at: number): [string[], string[]] {
  return [args.slice(0, at + 1), args.slice(at + 1)];
}

/** npm takes every option before `--` for itself, even after the package, so a recipe's options must follow a `--`. */
function splitForNpm(args: readonly string[], at: number, operands: readonly number[]): [string[], string[]] {
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  if (end < at) return splitAfter(args, at);
  const isAgents = (index: number): boolean => index > end || (index > at && operands.includes(index));
  return [
    [...args.filter((_, index) => index !== end && !isAgents(index)), '--'],
    args.filter((_, index) => isAgents(index)),
  ];
}
