import { constants } from 'node:fs';
import { access } from 'node:fs/promises';
import { dirname } from 'node:path';
import { describeError, errorCode } from '../base/errors.ts';
import { createLogger } from '../base/log.ts';
import type { OutboundProxy, Settings, UpstreamSettings } from '../config/settings.ts';
import { namesModel } from '../policy/models.ts';
import { rulesInWords } from '../policy/rules/index.ts';
import { createDispatcher } from '../proxy/upstream/dispatcher.ts';
import { Upstream } from '../proxy/upstream/upstream.ts';
import { openStore } from '../store/open.ts';
import { fleetSummary } from '../store/sql/read-fleet.ts';
import { faultOf } from '../store/sql/sql.ts';
import { probeUnitares } from '../unitares/transport/probe.ts';
import { formatCount } from './figures.ts';

export interface Check {
  readonly subject: string;
  readonly ok: boolean;
  readonly detail: string;
  /** What to do about a failure, unless `detail` already says so. */
  readonly fix?: string | undefined;
}

type Result = Omit<Check, 'subject'>;

const ANSWER_MS = 5000;
const MODELS_SHOWN = 5;

export function checkSettings({ mode, policy }: Settings): Check {
  const rules = rulesInWords(policy);
  return { subject: 'configuration', ok: true, detail: `${mode} mode; policy ${policy.preset}: ${rules}` };
}

export async function checkUpstream(settings: UpstreamSettings, proxy?: OutboundProxy): Promise<Check> {
  const subject = settings.name === 'default' ? 'upstream' : `upstream ${settings.name}`;
  const upstream = new Upstream(settings, ANSWER_MS, await createLogger({ level: 'silent' }));
  const dispatcher = createDispatcher(ANSWER_MS, proxy);
  const { key } = settings;
  try {
    const { statusCode, body } = await dispatcher.request({
      origin: upstream.origin,
      path: upstream.pathFor('/v1/models'),
      method: 'GET',
      headers: key ? { authorization: `Bearer ${key}`, 'x-api-key': key, 'anthropic-version': '2023-06-01' } : {},
      signal: AbortSignal.timeout(ANSWER_MS),
    });
    return { subject, ...judgeModelList(settings, statusCode, await body.json().catch(() => undefined)) };
  } catch (error) {
    if (error instanceof Error && /Timeout/.test(error.name)) {
      const fix = 'See whether the server is stuck, or a firewall drops the connection.';
      return { subject, ok: false, detail: `${settings.url} gave no answer in 5 s`, fix };
    }
    return { subject, ok: false, detail: upstream.failed(error).reason };
  } finally {
    await dispatcher.destroy();
  }
}

function judgeModelList({ url, key, models }: UpstreamSettings, status: number, body: unknown): Result {
  if (status === 401 || status === 403) {
    const fix = key
      ? 'Put a valid key in the variable that its key_env names.'
      : 'Give it a key_env under `upstreams`. Or let clients send their own, which needs `trusted: true` if there are several upstreams.';
    return { ok: false, detail: `${url} ${key ? 'refuses its key' : 'wants a key'} (${status})`, fix };
  }
  const data = typeof body === 'object' && body !== null && 'data' in body ? (body.data ?? []) : undefined;
  if (status !== 200 || !Array.isArray(data)) {
    const fix = status >= 500 ? "Look in that server's log." : 'Check the port and the path in its URL.';
    return { ok: false, detail: `${url} answers ${status}, but not with a model list`, fix };
  }
  const listed = data.map((entry) => String(entry?.id));
  const missing = models.filter((glob) => !listed.some((model) => namesModel(glob, model)));
  if (missing.length > 0) {
    const detail = listed.length === 0 ? `${url} has no models` : `${url} does not list ${missing.join(', ')}`;
    return { ok: false, detail, fix: 'Load the model there (with Ollama, `ollama pull MODEL`), or correct `models`.' };
  }
  const more = listed.length > MODELS_SHOWN ? ` and ${listed.length - MODELS_SHOWN} more` : '';
  return { ok: true, detail: `${url} serves ${listed.slice(0, MODELS_SHOWN).join(', ')}${more}` };
}

export async function checkUnitares({ unitares }: Settings): Promise<Check[]> {
  const subject = 'UNITARES';
  if (!unitares) return [{ subject, ok: true, detail: 'not in use, since UNITARES_MCP_URL is not set' }];
  return (await probeUnitares(unitares)).map(({ ok, detail, fix }) => ({ subject, ok, detail, fix }));
}

/** Checks the ledger without creating it. */
export async function checkStore(settings: Settings): Promise<Check> {
  const subject = 'ledger';
  const unwritable = await whyUnwritable(settings.home);
  if (unwritable)
    return { subject, ok: false, detail: unwritable, fix: 'Set UHAA_HOME to a folder that you can write to.' };
  try {
    const store = await openStore(settings);
    const { sessions, requests } = await fleetSummary(store).finally(() => store.close());
    return {
      subject,
      ok: true,
      detail: `${store.place} holds ${formatCount(sessions, 'session')}, ${formatCount(requests, 'request')}`,
    };
  } catch (error) {
    if (faultOf(error) === 'absent')
      return { subject, ok: true, detail: 'none yet; the proxy makes it when it first starts' };
    return { subject, ok: false, detail: describeError(error) };
  }
}

/** A folder that is missing can be made if its nearest ancestor is writable. */
async function whyUnwritable(folder: string): Promise<string | undefined> {
  try {
    await access(`${folder}/.`, constants.W_OK);
    return undefined;
  } catch (error) {
    const isMissing = errorCode(error) === 'ENOENT' && dirname(folder) !== folder;
    return isMissing ? whyUnwritable(dirname(folder)) : `${folder} cannot be written to (${errorCode(error)})`;
  }
}
