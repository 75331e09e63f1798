import type { Command } from 'commander';
import { UsageError, UserError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { loadSettings, type SettingSources } from '../config/load.ts';
import type { Settings } from '../config/settings.ts';
import type { Check } from '../operator/checks.ts';
import { configOption, EXIT, examples, jsonOption, printJson, settingSources, upstreamOption } from './shared.ts';
import { paint, printLines, wrap } from './terminal.ts';

export function register(program: Command): void {
  program
    .command('check')
    .description('test the configuration, the upstreams, UNITARES, the ledger and installed hooks')
    .argument('[runtime]', 'only check that this agent is installed, such as codex')
    .addOption(jsonOption())
    .addOption(upstreamOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa check', 'uhaa check codex'))
    .action(check);
}

async function check(runtime: string | undefined, options: { json?: true }, command: Command): Promise<void> {
  const checks = runtime === undefined ? await checkSetUp(settingSources(command)) : [await checkAgent(runtime)];
  if (options.json) printJson(checks);
  else await printLines(linesOf(checks));
  if (checks.some(({ ok }) => !ok)) process.exitCode = EXIT.failure;
}

async function checkSetUp(sources: SettingSources): Promise<Check[]> {
  let settings: Settings;
  try {
    settings = await loadSettings(sources);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return [{ subject: 'configuration', ok: false, detail: error.message }];
  }
  const { checkSettings, checkUpstream, checkUnitares, checkStore } = await import('../operator/checks.ts');
  const checks = [
    checkSettings(settings),
    ...settings.upstreams.map((upstream) => checkUpstream(upstream, settings.outboundProxy)),
    checkUnitares(settings),
    checkStore(settings),
    checkHooks(sources),
  ];
  return (await Promise.all(checks)).flat();
}

async function checkHooks(sources: SettingSources): Promise<Check[]> {
  const { hookStatus } = await import('../hermes/setup/status.ts');
  const { installed, checks, warnings } = await hookStatus(sources);
  if (!installed) return [];
  return [
    ...checks.map(({ name, ...result }) => ({ subject: `hermes ${name}`, ...result })),
    ...warnings.map((detail) => ({ subject: 'hermes note', ok: true, detail })),
  ];
}

async function checkAgent(name: string): Promise<Check> {
  const { RUNTIMES, recipeFor, checkRuntime } = await import('../run/recipes/index.ts');
  const recipe = recipeFor(name);
  if (!recipe) {
    const known = RUNTIMES.map(({ command }) => command).join(', ');
    throw new UsageError(`there is no recipe for "${printable(name, 40)}"; name one of ${known}`);
  }
  const { runtime: subject, found, version, triedVersion } = await checkRuntime(recipe, process.env);
  if (!found)
    return { subject, ok: false, detail: 'not installed', fix: `Install ${recipe.title}, or put it on PATH.` };
  const detail = `${version ?? 'an unknown version'} is installed; \`uhaa run\` was tried with ${triedVersion}`;
  return { subject, ok: true, detail };
}

function linesOf(checks: readonly Check[]): string[] {
  const width = Math.max(...checks.map(({ subject }) => printable(subject).length));
  const indent = 'FAIL  '.length + width + 2;
  return checks.flatMap(({ subject, ok, detail, fix }) => {
    const mark = ok ? 'ok  ' : 'FAIL';
    const [first = '', ...rest] = wrap(`${mark}  ${printable(subject).padEnd(width)}  ${detail}`, indent);
    const advice = fix ? wrap(`${' '.repeat(indent)}Fix: ${fix}`, indent) : [];
    return [paint(mark, ok ? 'green' : 'red') + first.slice(mark.length), ...rest, ...advice];
  });
}
