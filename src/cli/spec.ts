import type { Command } from 'commander';
import { examples, jsonOption, printJson } from './shared.ts';

const MODES = [
  {
    mode: 'explicit',
    method: 'checkin(session, summary)',
    when: 'the agent chooses to give an account of its work',
    sends: 'the summary, and any numbers given with it',
    returns: {
      proceed: '{action: "proceed", reason, identity}',
      guide: '{action: "guide", reason, identity}',
      block: '{action: "block", reason, identity}',
      unavailable: '{action: "unavailable", reason}',
    },
  },
  {
    mode: 'ambient',
    method: 'annotate(session, tool, result)',
    when: 'a tool has run, before the model reads its result',
    sends: '"ambient:" and the name of the tool; never its arguments or result',
    returns: {
      proceed: 'the result, unchanged',
      guide: 'a line of guidance, then the result',
      block: 'a warning, then the result',
      unavailable: 'the result, unchanged',
    },
  },
  {
    mode: 'gated',
    method: 'gate(session, tool)',
    when: 'a tool is about to run',
    sends: '"gate:" and the name of the tool; never its arguments',
    returns: {
      proceed: 'null',
      guide: 'null',
      block: '{action: "block", message}',
      unavailable: 'null, or a block if the adapter is set to fail closed',
    },
  },
] as const;

const HEADING = `The three ways in which an agent host delivers a UNITARES verdict, and what each returns.
"block" is a pause, a rejection or an archived identity; "unavailable" means that no verdict could be had.`;

function describe({ mode, method, when, sends, returns }: (typeof MODES)[number]): string {
  const rows = Object.entries({ when, sends, ...returns }).map(([name, text]) => `  ${name.padEnd(13)}${text}`);
  return [`${mode}: adapter.${method}`, ...rows].join('\n');
}

export function register(program: Command): void {
  program
    .command('spec')
    .description("print what the library's UNITARES adapter sends and returns")
    .addOption(jsonOption())
    .addHelpText('after', examples('uhaa spec'))
    .action(({ json }: { json?: boolean }) => {
      if (json) printJson(MODES);
      else process.stdout.write(`${[HEADING, ...MODES.map(describe)].join('\n\n')}\n`);
    });
}
