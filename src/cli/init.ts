import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import { describeError, UserError } from '../base/errors.ts';
import { createOnce, replaceFile } from '../base/files.ts';
import { asObject } from '../base/json.ts';
import { readUpstreamUrl } from '../config/addresses.ts';
import { configJsonSchema } from '../config/schema.ts';
import { locateConfig, readOverrides } from '../config/sources.ts';
import { configOption, examples, jsonOption, printJson, settingSources, upstreamOption } from './shared.ts';
import { printLines } from './terminal.ts';

const SCHEMA_FILE = 'config.schema.json';
/** The default ports of Ollama, llama.cpp, LM Studio, vLLM and SGLang. */
const USUAL_PORTS = [11434, 8080, 1234, 8000, 30000];
const PROBE_MS = 1000;

export function register(program: Command): void {
  program
    .command('init')
    .description('find the local model server and write a first configuration')
    .addOption(upstreamOption())
    .addOption(configOption())
    .addOption(jsonOption())
    .addHelpText('after', examples('uhaa init'))
    .action(init);
}

async function init(options: { json?: true }, command: Command): Promise<void> {
  const sources = settingSources(command);
  const { file } = locateConfig(sources);
  const schema = join(dirname(file), SCHEMA_FILE);
  const given = readOverrides(sources).upstream;
  save(schema, () => replaceFile(schema, `${JSON.stringify(configJsonSchema(), null, 2)}\n`));
  if (existsSync(file))
    throw new UserError(
      `${file} exists, and is left as it is; move it away for a new one. Its schema, ${schema}, was renewed`,
    );

  const ollama = readUpstreamUrl(
    (sources.env.OLLAMA_HOST ?? '').replace(/^[\w.-]+$/, '$&:11434').replace(/^:/, 'localhost:'),
  );
  const usual = [...(ollama ? [ollama] : []), ...USUAL_PORTS.map((port) => `http://localhost:${port}`)];
  let found: string | undefined;
  for (const url of given ? [given] : usual) found ??= (await listsModels(url)) ? url : undefined;
  const upstream = found ?? given ?? 'http://localhost:11434';
  save(file, () => createOnce(file, configuration(upstream)));
  if (options.json) return printJson({ file, schema, upstream, found: found !== undefined });
  await printLines([
    found
      ? `Found a model server at ${found}.`
      : `No model server answers. Start one at ${upstream}, or correct \`upstream\` in the file.`,
    `Wrote ${file}. \`uhaa\` starts the proxy.`,
  ]);
}

function save(file: string, write: () => void): void {
  try {
    write();
  } catch (error) {
    throw new UserError(
      `${file} cannot be written (${describeError(error)}); set UHAA_HOME or --config to a place of your own`,
    );
  }
}

async function listsModels(url: string): Promise<boolean> {
  const answer = await fetch(`${url.replace(/\/v1$/, '')}/v1/models`, { signal: AbortSignal.timeout(PROBE_MS) })
    .then((response) => response.json())
    .catch(() => undefined);
  // Ollama with no models answers `data: null`, so only the key is checked.
  return 'data' in asObject(answer);
}

function configuration(upstream: string): string {
  return `# yaml-language-server: $schema=./${SCHEMA_FILE}

# The model server. Point your clients at http://127.0.0.1:11435 in its place.
upstream: ${JSON.stringify(upstream)}

# observe only records what it would refuse. When \`uhaa fleet\` looks right, change this to enforce.
# This is for the serving proxy. \`uhaa run\` enforces unless you give it --mode observe.
mode: observe

policy:
  # default stops loops and withholds destructive calls. unattended lets the agent go on after a block; supervised asks you.
  preset: default
  # Caps for each session:
  # budget: {usd: 5, time: 1h}

# To report to UNITARES:
# unitares: http://127.0.0.1:8767/mcp/
`;
}
