import { dirname, join } from 'node:path';
import { parseEnv } from 'node:util';
import { UsageError } from '../../base/errors.ts';
import { takeOption } from './arguments.ts';
import { PLACEHOLDER_KEY, type ProviderFamily } from './ports.ts';
import { type Fields, parseJson, readFields, textAt } from './reading.ts';
import type { Launch, Recipe } from './recipe.ts';

const GEMINI: ProviderFamily = {
  variable: 'GOOGLE_GEMINI_BASE_URL',
  provider: 'https://generativelanguage.googleapis.com/v1beta',
  path: '',
  keys: ['GEMINI_API_KEY'],
};
const BY_API_KEY = 'gemini-api-key';
/** Variables that select another sign-in method when Gemini CLI's settings select none. */
const OTHER_SIGN_INS = ['GOOGLE_GENAI_USE_GCA', 'GOOGLE_GENAI_USE_VERTEXAI'];
const SYSTEM_FOLDER = process.platform === 'darwin' ? '/Library/Application Support/GeminiCli' : '/etc/gemini-cli';

/** Gemini CLI follows `GOOGLE_GEMINI_BASE_URL` only when it signs in with an API key. */
export const gemini: Recipe = {
  command: 'gemini',
  packages: ['gemini-cli'],
  title: 'Gemini CLI',
  triedVersion: '0.72.0',
  state: (env, home) => [join(env.GEMINI_CLI_HOME || home, '.gemini')],
  async prepare(launch) {
    const { env, ports, model } = launch;
    const home = env.GEMINI_CLI_HOME || launch.home;
    const dotenv = { ...readDotenvs(home), ...readDotenvs(launch.cwd) };
    const signIn = otherSignIn(launch, home, { ...dotenv, ...env });
    if (signIn) {
      throw new UsageError(
        `gemini cannot be put behind the proxy while it signs in by ${signIn}; choose a Gemini API key with its /auth command`,
      );
    }
    if (dotenv[GEMINI.variable] && !ports.isDirected(GEMINI)) {
      throw new UsageError(
        `a .env file sets ${GEMINI.variable}, so the key may be for that server; export it to say where requests go`,
      );
    }
    return {
      args: model ? takeOption(launch.args, '-m', '--model').rest : launch.args,
      env: {
        [GEMINI.variable]: (await ports.forFamily(GEMINI)).url,
        // Given a base URL and no sign-in method, Gemini CLI would pick a method that it then rejects.
        GEMINI_CLI_AUTH_OVERRIDE: BY_API_KEY,
        ...(ports.withholdsAll(GEMINI) && !env.GEMINI_API_KEY && { GEMINI_API_KEY: PLACEHOLDER_KEY }),
        ...(model && { GEMINI_MODEL: model }),
      },
    };
  },
};

function otherSignIn({ env, cwd }: Launch, home: string, variables: Fields): string | undefined {
  const system = env.GEMINI_CLI_SYSTEM_SETTINGS_PATH || join(SYSTEM_FOLDER, 'settings.json');
  const chosen = [system, join(cwd, '.gemini', 'settings.json'), join(home, '.gemini', 'settings.json')]
    .map((file) => textAt(readFields(file, parseJson), 'security', 'auth', 'selectedType'))
    .find(Boolean);
  if (chosen) return chosen === BY_API_KEY ? undefined : JSON.stringify(chosen);
  return OTHER_SIGN_INS.find((name) => variables[name] === 'true');
}

/**
 * Merges every `.env` file from here upwards. Gemini CLI reads only one, but which one depends on whether it trusts the
 * folder.
 */
function readDotenvs(folder: string): Fields {
  return {
    ...(dirname(folder) !== folder && readDotenvs(dirname(folder))),
    ...readFields(join(folder, '.env'), parseEnv),
    ...readFields(join(folder, '.gemini', '.env'), parseEnv),
  };
}
