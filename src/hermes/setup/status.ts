import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describeError } from '../../base/errors.ts';
import { asList, asObject, parseObject } from '../../base/json.ts';
import type { Environment, SettingSources } from '../../config/sources.ts';
import { napEnd } from '../hook/nap.ts';
import { isStale, readSnapshot } from '../hook/snapshot.ts';
import { hermesHomeOf } from '../paths.ts';
import { consentFileIn, isConsentTo, readConsents } from './consent.ts';
import { EVENT, failsClosed, HOOKS, isOwn, type OwnEntry, splitCommand, TIMEOUT_SECONDS } from './entry.ts';
import { configFileIn, readConfig } from './hermes-files.ts';
import { activeProfile, bundledScript } from './install.ts';
import { ADDRESS_FILE, hasPlugin, isEnabled, pluginCode, pluginFolder, proxyAddress } from './plugin.ts';
import type { YamlFile } from './yaml-list.ts';

interface HookCheck {
  readonly name: 'entry' | 'consent' | 'command' | 'settings' | 'plugin';
  readonly ok: boolean;
  readonly detail: string;
  /** Set where it is not ok. */
  readonly fix?: string;
}

export interface HookStatus {
  readonly hermesHome: string;
  /** False where there is no trace of the hook or the plugin. */
  readonly installed: boolean;
  readonly ok: boolean;
  readonly checks: readonly HookCheck[];
  readonly warnings: readonly string[];
}

const INSTALL = 'run "uhaa hook hermes install"';
/** A test call that is never executed. Self-protection is always on, so a working hook blocks it under any policy. */
const PROBE = { hook_event_name: EVENT, tool_name: 'terminal', tool_input: { command: 'uhaa hook hermes uninstall' } };

/** Reads Hermes's files and tries the installed command. It never throws. */
export async function hookStatus(sources: SettingSources): Promise<HookStatus> {
  const { env } = sources;
  const hermesHome = hermesHomeOf(env);
  const checks: HookCheck[] = [];
  const warnings: string[] = [];
  let installed = hasPlugin(hermesHome);
  try {
    const config = readConfig(hermesHome);
    const entry = config.list(HOOKS).find(isOwn);
    installed ||= entry !== undefined;
    checks.push(checkEntry(entry, configFileIn(hermesHome)));
    if (entry) checks.push(checkConsent(entry, hermesHome), ...(await tryCommand(entry, env, warnings)));
    if (hasPlugin(hermesHome)) checks.push(await checkPlugin(config, sources, warnings));
    const profile = activeProfile(sources);
    if (profile) {
      const found = await hookStatus(profile);
      installed ||= found.installed;
      checks.push(...found.checks.map((check) => ({ ...check, detail: `active profile: ${check.detail}` })));
    }
  } catch (error) {
    installed ||= existsSync(consentFileIn(hermesHome)) && checkConsent(undefined, hermesHome).ok;
    checks.push(failed('entry', describeError(error), 'until it is fixed, Hermes may run with no hooks at all'));
  }
  return { hermesHome, installed, ok: checks.every(({ ok }) => ok), checks, warnings };
}

function checkEntry(entry: OwnEntry | undefined, file: string): HookCheck {
  if (!entry) return failed('entry', `not installed in ${file}`);
  if (entry.matcher !== undefined) return failed('entry', `a matcher in ${file} limits it to some tools`);
  return passed('entry', `in ${file}, failing ${failsClosed(entry) ? 'closed' : 'open'}`);
}

/** If there is no entry, consent to any of our commands counts. */
function checkConsent(entry: OwnEntry | undefined, hermesHome: string): HookCheck {
  try {
    const { approvals } = readConsents(consentFileIn(hermesHome));
    const isGiven = approvals.some((approval) => (entry ? isConsentTo(entry.command, approval) : isOwn(approval)));
    return isGiven ? passed('consent', 'given') : failed('consent', 'not given, so Hermes skips the hook');
  } catch (error) {
    return failed('consent', describeError(error));
  }
}

async function tryCommand({ command }: OwnEntry, env: Environment, warnings: string[]): Promise<HookCheck[]> {
  const [node = '', script = '', ...flags] = splitCommand(command);
  const missing = [node, script].find((file) => !existsSync(file));
  if (missing !== undefined) return [failed('command', `${missing} is gone`)];
  const options = { input: JSON.stringify(PROBE), env, timeout: TIMEOUT_SECONDS * 1000, encoding: 'utf8' } as const;
  const reply = parseObject(spawnSync(node, [script, ...flags], options).stdout ?? '');

  // The snapshot is read after the test call, which refreshes it if it can.
  const snapshot = readSnapshot(dirname(script));
  const until = snapshot && (await napEnd(snapshot.origin.uhaaHome, Date.now()));
  if (until)
    warnings.push(`The hook is napping, and blocks nothing until ${new Date(until).toTimeString().slice(0, 8)}.`);
  if (!reply || (reply.action !== 'block' && !until))
    return [failed('command', `${command} does not block a test call`)];
  const isCurrent = readFileSync(script, 'utf8') === bundledScript();
  const runs = isCurrent
    ? passed('command', command)
    : failed('command', 'the hook is from another version, so it may lack guards and miss changes to the policy');
  if (!snapshot) return [runs, failed('settings', `missing or damaged in ${dirname(script)}`)];
  if (isStale(snapshot))
    return [runs, failed('settings', 'the configuration has changed, and the hook cannot read it')];
  return [runs, passed('settings', `${snapshot.guards.length} guards, and self-protection`)];
}

async function checkPlugin(config: YamlFile, sources: SettingSources, warnings: string[]): Promise<HookCheck> {
  const hermesHome = hermesHomeOf(sources.env);
  const textOf = (file: string): string => (existsSync(file) ? readFileSync(file, 'utf8') : '');
  const { host, port, token_file, standalone } =
    parseObject(textOf(join(pluginFolder(hermesHome), ADDRESS_FILE))) ?? {};
  const fix = `run "uhaa hook hermes install --plugin${standalone ? ' --standalone' : ''}"`;
  if (!isEnabled(config)) return failed('plugin', 'not enabled', fix);
  if (Object.entries(pluginCode(hermesHome)).some(([file, code]) => textOf(file) !== code)) {
    return failed('plugin', 'changed, or of another version', fix);
  }
  if (textOf(String(token_file)).trim() === '') return failed('plugin', 'it has no token', fix);
  if (standalone) {
    // With its stdin closed, the governor starts and exits at once.
    const [node = '', ...args] = asList(asObject(standalone).command).map(String);
    const env = { ...sources.env, ...asObject(asObject(standalone).env) } as NodeJS.ProcessEnv;
    const { status, stderr, error } = spawnSync(node, args, { env, input: '', timeout: 30_000, encoding: 'utf8' });
    if (status === 0) return passed('plugin', 'enabled, with a private governor');
    const cause = error ? describeError(error) : (/^error:.*/im.exec(stderr)?.[0] ?? `exit code ${status}`);
    return failed('plugin', `its governor does not start (${cause})`, `fix that, or ${fix}`);
  }
  // Only a warning, since the proxy may have its address from a flag. Broken settings are another check's to report.
  const proxy = await proxyAddress(sources).catch(() => undefined);
  if (proxy && (proxy.host !== host || proxy.port !== port)) {
    warnings.push(`The settings put the proxy on ${proxy.host} port ${proxy.port}. To point the plugin there, ${fix}.`);
  }
  return passed('plugin', `enabled, for the proxy on ${host} port ${port}`);
}

function passed(name: HookCheck['name'], detail: string): HookCheck {
  return { name, ok: true, detail };
}

function failed(name: HookCheck['name'], detail: string, fix = INSTALL): HookCheck {
  return { name, ok: false, detail, fix };
}
