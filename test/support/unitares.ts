import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';

type Fields = Record<string, unknown>;

export interface StandInOptions {
  port?: number;
  /** Calls without this bearer get 401. */
  token?: string;
  /** Refuses an unknown binding, where by default the check-in is filed under a new identity. */
  strict?: boolean;
  /** Has presence release, as servers after 2.19 do. */
  presence?: boolean;
  /** Remembers each `idempotency_key` with its content, as version 4.0 does. */
  checkpoints?: boolean;
  tools?: string[];
  /** Which of `/mcp/` and `/mcp` it serves, and the status that it gives the other. */
  route?: string;
  misspelled?: number;
  /** Replies in plain JSON, where the real server sends event streams. */
  json?: boolean;
  /** The time that the rate limits go by. */
  now?: () => number;
}

export interface StandInIdentity {
  uuid: string;
  binding: string;
  /** The arguments that it was onboarded with; empty for one minted in place of a lost binding. */
  args: Fields;
  state: 'active' | 'pausing' | 'paused' | 'archived';
  reason?: string;
  released: boolean;
  callTimes: number[];
}

export interface Recorded {
  identity: string;
  summary: string;
  args: Fields;
}

const refusal = (code: string, error: string, more: Fields = {}) => ({
  success: false,
  error,
  error_code: code,
  ...more,
});
const ERRORS = {
  rate_limit: refusal('RATE_LIMIT_EXCEEDED', 'Too many calls'),
  lock: refusal('LOCK_TIMEOUT', 'The identity is locked'),
  loop: refusal('RESOURCE_LOCKED', 'Cooling down after a loop', { error_type: 'loop_detected' }),
  pool: refusal('CONNECTION_ERROR', 'No database connection is free'),
  // The rest are as later servers' source has them.
  replay: { success: true, checkpoint: { status: 'accepted', idempotent_replay: true } },
  conflict: refusal('CHECKPOINT_KEY_CONFLICT', 'The key belongs to other content'),
  unassessed: { success: true, checkpoint: { status: 'accepted', assessment: { status: 'not_requested' } } },
  assessment: refusal('CHECKPOINT_ASSESSMENT_FAILED', 'Accepted, but not assessed'),
  lookup: { success: true, status: 'identity_required', surface_context: { identity_resolution: 'failed' } },
};
const jsonSchemaValidator = new AjvJsonSchemaValidator();

/** A UNITARES stand-in: the real MCP SDK on a real socket, with the real server's limits and reply shapes. */
export class UnitaresStandIn {
  readonly identities: StandInIdentity[] = [];
  /** The check-ins that were accepted. Refused ones are only in `calls`. */
  readonly checkins: Recorded[] = [];
  readonly outcomes: Recorded[] = [];
  readonly findings: (Recorded & { id: string; status: unknown; at: number })[] = [];
  /** Every tool call, on arrival. */
  readonly calls: { tool: string; args: Fields }[] = [];
  readonly requests: { method?: string; url?: string; headers: IncomingMessage['headers'] }[] = [];
  /** How often the list of tools was read. */
  listings = 0;
  rateLimited = 0;
  inFlight = 0;
  mostInFlight = 0;
  port: number;
  token: string | undefined;
  /** Answers 421, as the server does to a Host that it does not allow. */
  refuseHost = false;
  /** Every check-in gets this error, or this body in place of a verdict. */
  failWith: keyof typeof ERRORS | object | undefined;
  /** Tools run, but the connection is cut before their answer. */
  losesAnswers = false;
  /** Takes over the HTTP exchange. */
  intercept: ((request: IncomingMessage, response: ServerResponse) => void) | undefined;
  readonly #options: StandInOptions;
  readonly #bindings = new Map<unknown, StandInIdentity>();
  readonly #http = createServer(
    (request, response) => void this.#serve(request, response).catch(() => response.destroy()),
  );
  #guidance: string | undefined;
  #pausedFromBirth: string | undefined;
  #held: (() => void)[] | undefined;

  constructor(options: StandInOptions) {
    this.#options = options;
    this.port = options.port ?? 0;
    this.token = options.token;
  }

  get url() {
    return `http://127.0.0.1:${this.port}/mcp/`;
  }

  get summaries() {
    return this.checkins.map((checkin) => checkin.summary);
  }

  /** The completions that the accepted check-ins stand for, folded ones included. */
  get completions() {
    const count = (summary: string) =>
      / chat \(\d+ msgs\)$/.test(summary) ? 1 : Number(/^openai-proxy: (\d+) chats? \(/.exec(summary)?.[1] ?? 0);
    return this.summaries.reduce((sum, summary) => sum + count(summary), 0);
  }

  /** The next check-in gets a pause, and later ones a refusal. With no UUID: everyone, also those yet to onboard. */
  pause(uuid?: string, reason = 'Risk is over the threshold') {
    if (!uuid) this.#pausedFromBirth = reason;
    for (const identity of this.#select(uuid)) Object.assign(identity, { state: 'pausing', reason });
  }

  resume(uuid?: string) {
    if (!uuid) this.#pausedFromBirth = undefined;
    for (const identity of this.#select(uuid)) identity.state = 'active';
  }

  archive(uuid?: string) {
    for (const identity of this.#select(uuid)) identity.state = 'archived';
  }

  /** With no reason, guidance ends. */
  guide(reason?: string) {
    this.#guidance = reason;
  }

  loseBindings() {
    this.#bindings.clear();
  }

  /** Tool calls are accepted and not answered until `release`. */
  hang() {
    this.#held ??= [];
  }

  release() {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const answer of held) answer();
  }

  /** Listens, on the same port as before. A restart keeps bindings and clears pauses, as the real one does. */
  async start() {
    for (const identity of this.identities) if (identity.state === 'paused') identity.state = 'active';
    await once(this.#http.listen(this.port, '127.0.0.1'), 'listening');
    this.port = (this.#http.address() as AddressInfo).port;
  }

  async stop() {
    if (!this.#http.listening) return;
    const closed = once(this.#http.close(), 'close');
    this.#http.closeAllConnections();
    await closed;
  }

  async restart() {
    await this.stop();
    await this.start();
  }

  #select(uuid?: string) {
    return this.identities.filter((identity) => !uuid || identity.uuid === uuid);
  }

  async #serve(request: IncomingMessage, response: ServerResponse) {
    const { method, url, headers } = request;
    this.requests.push({ method, url, headers });
    if (this.intercept) return this.intercept(request, response);
    const { route = '/mcp/', misspelled = 307 } = this.#options;
    if (url !== '/mcp' && url !== '/mcp/') return response.writeHead(404).end('Not Found');
    if (url !== route) return response.writeHead(misspelled, { location: `http://${headers.host}${route}` }).end();
    if (this.token && headers.authorization !== `Bearer ${this.token}`) {
      return response.writeHead(401, { 'content-type': 'application/json' }).end('{"error":"unauthorized"}');
    }
    if (this.refuseHost) return response.writeHead(421).end('Invalid Host header');

    const tools = this.#options.tools ?? [
      'start_session',
      'onboard',
      'sync_state',
      'record_result',
      'agent',
      'store_finding',
      'update_finding',
    ];
    const mcp = new Server({ name: 'stand-in', version: '1' }, { capabilities: { tools: {} }, jsonSchemaValidator });
    mcp.setRequestHandler(ListToolsRequestSchema, () => {
      this.listings++;
      return { tools: tools.map((name) => ({ name, inputSchema: { type: 'object' as const } })) };
    });
    mcp.setRequestHandler(CallToolRequestSchema, async ({ params: { name, arguments: args = {} } }) => {
      this.calls.push({ tool: name, args });
      this.mostInFlight = Math.max(this.mostInFlight, ++this.inFlight);
      if (this.#held) await new Promise<void>((resolve) => this.#held?.push(resolve));
      this.inFlight--;
      if (request.socket.destroyed) return { content: [] };
      if (!tools.includes(name)) return { isError: true, content: [{ type: 'text', text: `Unknown tool: ${name}` }] };
      const answer = JSON.stringify(this.#call(name, args));
      if (this.losesAnswers) request.socket.destroy();
      return { content: [{ type: 'text', text: answer }] };
    });
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: undefined,
      enableJsonResponse: this.#options.json,
    });
    response.on('close', () => void mcp.close());
    await mcp.connect(transport);
    return transport.handleRequest(request, response, method === 'POST' ? JSON.parse(await text(request)) : undefined);
  }

  #call(tool: string, args: Fields): object {
    if (tool === 'start_session' || tool === 'onboard') {
      const { uuid, binding } = this.#mint(args);
      return { success: true, client_session_id: binding, [tool === 'onboard' ? 'uuid' : 'agent_uuid']: uuid };
    }
    const bound = this.#bindings.get(args.client_session_id);
    if (!bound && this.#options.strict) return { success: true, status: 'identity_required' };
    const identity = bound ?? this.#mint({});
    // The limit is checked first, so it hides a pause.
    if (!this.#admit(identity)) return ERRORS.rate_limit;
    if (tool === 'agent') {
      identity.released = this.#options.presence === true && args.action === 'release_presence';
      return identity.released ? { success: true, released: true } : refusal('PARAMETER_ERROR', 'No such action');
    }
    if (tool.endsWith('_finding')) return this.#finding(identity, args);
    const record = { identity: identity.uuid, summary: String(args.response_text ?? args.outcome_type), args };
    if (tool !== 'record_result') return this.#checkIn(identity, record);
    this.outcomes.push(record);
    return { success: true };
  }

  /** An identity may store 20 an hour, and none while it is paused. */
  #finding({ uuid, state }: StandInIdentity, args: Fields): object {
    if (state === 'paused') return refusal('AGENT_PAUSED', 'The agent is paused');
    const known = this.findings.find(({ id }) => id === args.discovery_id);
    if (known) known.status = args.status;
    if (args.discovery_id) return known ? { success: true } : refusal('NOT_FOUND', 'No such discovery');
    const at = (this.#options.now ?? Date.now)();
    if (this.findings.filter((each) => each.identity === uuid && each.at > at - 3_600_000).length >= 20) {
      return refusal('ERROR', 'Rate limit exceeded');
    }
    const id = randomUUID();
    this.findings.push({ id, identity: uuid, summary: String(args.summary), args, status: 'open', at });
    return { success: true, raw_governance: { success: true, discovery_id: id } };
  }

  #checkIn(identity: StandInIdentity, record: Recorded): object {
    if (this.failWith) return typeof this.failWith === 'string' ? ERRORS[this.failWith] : this.failWith;
    if (identity.state === 'paused') return refusal('AGENT_PAUSED', 'The agent is paused');
    if (identity.state === 'archived') return refusal('AGENT_ARCHIVED', 'The agent is archived');
    const hasSameKey = ({ args }: Recorded) => args.idempotency_key === record.args.idempotency_key;
    const earlier = this.#options.checkpoints && this.checkins.find(hasSameKey);
    if (earlier) return isDeepStrictEqual(earlier.args, record.args) ? ERRORS.replay : ERRORS.conflict;
    this.checkins.push(record);
    let decision = { action: 'proceed', sub_action: 'approve', reason: 'Risk is low' };
    if (this.#guidance) decision = { action: 'proceed', sub_action: 'guide', reason: this.#guidance };
    if (identity.state === 'pausing') {
      identity.state = 'paused';
      decision = { action: 'pause', sub_action: 'risk_pause', reason: identity.reason ?? '' };
    }
    return {
      success: true,
      state_summary: { action: decision.action },
      raw_governance: { success: true, agent_id: identity.uuid, decision },
    };
  }

  #mint(args: Fields) {
    const reason = this.#pausedFromBirth;
    const identity: StandInIdentity = {
      uuid: randomUUID(),
      binding: `binding-${randomUUID()}`,
      args,
      state: reason ? 'pausing' : 'active',
      reason,
      released: false,
      callTimes: [],
    };
    this.identities.push(identity);
    this.#bindings.set(identity.binding, identity);
    return identity;
  }

  /** 60 calls a minute and 1,000 an hour, in sliding windows. Refused calls do not count. */
  #admit(identity: StandInIdentity) {
    const now = (this.#options.now ?? Date.now)();
    identity.callTimes = identity.callTimes.filter((time) => time > now - 3_600_000);
    if (identity.callTimes.length >= 1000 || identity.callTimes.filter((time) => time > now - 60_000).length >= 60) {
      this.rateLimited++;
      return false;
    }
    identity.callTimes.push(now);
    return true;
  }
}

export async function startUnitares(options: StandInOptions = {}) {
  const standIn = new UnitaresStandIn(options);
  await standIn.start();
  return standIn;
}
