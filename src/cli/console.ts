import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import { addressIn } from '../base/addresses.ts';
import { describeError, UserError } from '../base/errors.ts';
import { replaceFile } from '../base/files.ts';
import type { Settings } from '../config/settings.ts';
import { signInLink } from '../operator/api/sign-in.ts';
import { configOption, examples, jsonOption, printJson, readSettings } from './shared.ts';
import { printNote } from './terminal.ts';

const PROBE_TIMEOUT_MS = 5000;

interface ConsoleOptions {
  readonly url?: string;
  readonly open: boolean;
  readonly json?: true;
}

export function register(program: Command): void {
  program
    .command('console')
    .description('print and open a sign-in link to the web console')
    .option('--url <url>', "the proxy's address (default: its host and port in the settings)", urlArgument)
    .option('--no-open', 'only print the link')
    .addOption(jsonOption())
    .addOption(configOption())
    .addHelpText('after', examples('uhaa console', 'uhaa console --url https://proxy.example.com --no-open'))
    .action(showConsole);
}

async function showConsole(options: ConsoleOptions, command: Command): Promise<void> {
  const settings = await readSettings(command);
  const url = options.url ?? settings.consoleUrl ?? addressIn(settings);
  const link = signInLink(url, settings);
  if (options.json) printJson({ url: link });
  else process.stdout.write(`${link}\n`);
  await expectSignIn(url, settings);
  if (options.json) return;
  process.stderr.write('The link signs one browser tab in, within 15 minutes.\n');
  // The browser gets a separate link, so that the printed one stays unused.
  if (options.open) openInBrowser(signInLink(url, settings), settings.home);
}

function urlArgument(text: string): string {
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  if (!url || !/^https?:$/.test(url.protocol))
    throw new InvalidArgumentError('Use one such as http://127.0.0.1:11435.');
  return url.origin + url.pathname.replace(/(?:\/v1|\/_uhaa)?\/*$/, '');
}

/** Checks that the proxy accepts our links. It uses a separate one, since each link works only once. */
async function expectSignIn(url: string, settings: Settings): Promise<void> {
  const headers = { authorization: `Bearer ${signInLink(url, settings).split('#ticket=')[1]}` };
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  const fault = await fetch(`${url}/_uhaa/api/sign-in`, { method: 'POST', headers, signal }).then(
    async ({ ok, status, body }) => {
      await body?.cancel();
      return ok ? undefined : `status ${status}`;
    },
    (error: Error) => describeError(error.cause ?? error),
  );
  if (fault === undefined) return;
  if (fault === 'status 401') {
    const source = settings.token === undefined ? `the one in ${settings.home}` : 'UHAA_TOKEN';
    throw new UserError(
      `the proxy at ${url} refuses that link, since its token is not ${source}; set UHAA_HOME or UHAA_TOKEN to the value that the proxy uses`,
    );
  }
  throw new UserError(`no proxy answers at ${url} (${fault}); start one with \`uhaa\`, or give its address with --url`);
}

/**
 * Other users can read a program's arguments, so the browser is given a private file that redirects to the link.
 * If there is no browser, or the file cannot be written, the user opens the printed link.
 */
function openInBrowser(link: string, home: string): void {
  const file = join(home, 'sign-in.html');
  const target = link.replace(/[&"<]/g, (character) => `&#${character.charCodeAt(0)};`);
  try {
    replaceFile(
      file,
      `<!doctype html>\n<meta charset="utf-8">\n<meta http-equiv="refresh" content="0; url=${target}">\n`,
    );
  } catch (error) {
    printNote(`No browser was opened (${describeError(error)}). Open the link above.`);
    return;
  }
  const openers: Partial<Record<NodeJS.Platform, string[]>> = {
    darwin: ['open'],
    win32: ['rundll32', 'url.dll,FileProtocolHandler'],
  };
  const [program = 'xdg-open', ...args] = openers[process.platform] ?? [];
  // The browser outlives this command, and has no use for the token.
  spawn(program, [...args, file], { stdio: 'ignore', detached: true, env: { ...process.env, UHAA_TOKEN: undefined } })
    .on('error', () => {})
    .unref();
}
