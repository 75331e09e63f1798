// Reads and edits an agent's command line. Whatever follows `--` is the agent's prompt, not its options.

function optionCount(args: readonly string[]): number {
  return args.includes('--') ? args.indexOf('--') : args.length;
}

/** The values of an option, as `--name value` or `--name=value`, and the arguments without it. */
export function takeOption(args: readonly string[], ...names: string[]): { values: string[]; rest: string[] } {
  const end = optionCount(args);
  const values: string[] = [];
  const rest: string[] = [];
  for (let index = 0; index < args.length; index++) {
    const arg = args[index] ?? '';
    const name = index < end ? names.find((each) => arg === each || arg.startsWith(`${each}=`)) : undefined;
    if (name === undefined) rest.push(arg);
    else values.push(arg === name ? (args[++index] ?? '') : arg.slice(name.length + 1));
  }
  return { values, rest };
}

export function optionValue(args: readonly string[], ...names: string[]): string | undefined {
  return takeOption(args, ...names).values.at(-1);
}

/** Adds options after the existing ones, where they apply to the subcommand and override earlier values. */
export function withOptions(args: readonly string[], options: readonly string[]): string[] {
  return args.toSpliced(optionCount(args), 0, ...options);
}
