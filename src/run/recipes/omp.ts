import { join } from 'node:path';
import { parse as parseYaml } from 'yaml';
import { optionValue } from './arguments.ts';
import { preparePi } from './pi.ts';
import { OPENAI } from './ports.ts';
import { splitModel } from './providers.ts';
import { fieldsAt, readFields, textAt } from './reading.ts';
import { cannotFollow, type Recipe, requireModel } from './recipe.ts';

/** A fork of pi, with the same extensions and its own files. */
export const omp: Recipe = {
  command: 'omp',
  packages: ['oh-my-pi', '@oh-my-pi/pi-coding-agent'],
  title: 'oh-my-pi',
  triedVersion: '18.2.3',
  state: (env, home) => [join(home, '.omp'), ...(env.PI_CODING_AGENT_DIR ? [env.PI_CODING_AGENT_DIR] : [])],
  async prepare(launch) {
    const { args, env, home, ports } = launch;
    if (!ports.isDirected(OPENAI) && (optionValue(args, '--profile') || env.OMP_PROFILE)) {
      throw cannotFollow(launch, "a profile's providers are not read");
    }
    const folder = env.PI_CODING_AGENT_DIR || join(home, '.omp', 'agent');
    return preparePi(launch, {
      providers: fieldsAt(readFields(join(folder, 'models.yml'), parseYaml), 'providers'),
      ...splitModel(textAt(readFields(join(folder, 'config.yml'), parseYaml), 'modelRoles', 'default')),
      // oh-my-pi rejects a `--model` that only an extension defines, but accepts it as the default model.
      choose(provider, model) {
        const modelRoles = { default: `${provider}/${requireModel(launch, model)}` };
        return ['--config', launch.file('config.yml', JSON.stringify({ modelRoles }))];
      },
    });
  },
};
