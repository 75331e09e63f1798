import { Agent, type Dispatcher, request } from 'undici';
import { describeError, errorCode } from '../../base/errors.ts';

/** The longest real reply, the list of tools, is about 100 KB. */
const MAX_REPLY_BYTES = 2 ** 20;
/** The SDK's code for a connection that closed before its answer. */
export const NO_ANSWER = -32000;
const NOT_HERE = [307, 308, 404];
const CHECK_URL =
  'check that UNITARES is running and that UNITARES_MCP_URL, or `unitares` in the configuration, names its /mcp/ endpoint';

/** The server was not reached, or turned the call away before any tool ran. */
export class Unreachable extends Error {
  readonly problem: string;
  readonly fix: string;
  readonly status: number | undefined;

  constructor(problem: string, fix = CHECK_URL, status?: number) {
    super(`${problem}; ${fix}`);
    this.problem = problem;
    this.fix = fix;
    this.status = status;
  }
}

/** HTTP to the UNITARES server, on connections of its own. The bearer goes to the configured origin and no other. */
export class Endpoint {
  /** The URL without credentials or query, fit for a log. */
  readonly address: string;
  readonly bearer: string | undefined;
  readonly #agent = new Agent({ maxResponseSize: MAX_REPLY_BYTES });
  #url: URL;

  constructor(url: string, bearer: string | undefined) {
    this.#url = new URL(url);
    this.address = this.#url.origin + this.#url.pathname;
    this.bearer = bearer;
  }

  /** Stands in for `fetch` in the MCP SDK. */
  async fetch(init: RequestInit | undefined, userAgent: string): Promise<Response> {
    // 405 tells the SDK that there is no stream of server-sent messages to hold open.
    if (init?.method !== 'POST') return new Response(null, { status: 405 });
    try {
      const reply = await this.#post(init, userAgent);
      if (reply.statusCode >= 300) throw this.#refusal(reply.statusCode);
      // Read to the end here, because the SDK does not fail a call whose stream breaks: it waits.
      const text = await reply.body.text();
      return asEventStream(reply, text, init);
    } catch (error) {
      if (error instanceof Unreachable) throw error;
      const huge = errorCode(error) === 'UND_ERR_RES_EXCEEDED_MAX_SIZE';
      const problem = huge ? 'sent a reply of over 1 MB' : `cannot be reached (${describeError(error)})`;
      throw new Unreachable(`${this.address} ${problem}`);
    }
  }

  /** The command by which an operator resumes an identity. `unstick` also clears a loop error. */
  resumeCommand(identity: string, unstick = false): string {
    const call = {
      name: 'agent',
      arguments: { action: 'resume', agent_id: identity.replace(/[^\w-]/g, ''), ...(unstick && { unstick }) },
    };
    const url = new URL('../v1/tools/call', this.address.replace(/\/?$/, '/')).href.replaceAll("'", '%27');
    const bearer = this.bearer ? ' -H "Authorization: Bearer $UNITARES_BEARER"' : '';
    return `curl '${url}'${bearer} -H 'Content-Type: application/json' -d '${JSON.stringify(call)}'`;
  }

  /** Fails every call in flight. */
  close(): Promise<void> {
    return this.#agent.destroy();
  }

  /**
   * Servers differ on the trailing slash, so the other spelling is tried and kept if it works. No redirect is followed.
   */
  async #post(init: RequestInit, userAgent: string): Promise<Dispatcher.ResponseData> {
    const url = this.#url;
    const reply = await this.#postTo(url, init, userAgent);
    if (!NOT_HERE.includes(reply.statusCode)) return reply;
    const respelled = new URL(url);
    respelled.pathname = url.pathname.endsWith('/') ? url.pathname.slice(0, -1) : `${url.pathname}/`;
    const second = await this.#postTo(respelled, init, userAgent);
    if (NOT_HERE.includes(second.statusCode)) return reply;
    this.#url = respelled;
    return second;
  }

  async #postTo(url: URL, init: RequestInit, userAgent: string): Promise<Dispatcher.ResponseData> {
    const reply = await request(url, {
      dispatcher: this.#agent,
      method: 'POST',
      headers: {
        ...Object.fromEntries(new Headers(init.headers)),
        'user-agent': userAgent,
        ...(this.bearer && { authorization: `Bearer ${this.bearer}` }),
      },
      body: String(init.body),
      signal: init.signal,
    });
    if (reply.statusCode >= 300) void reply.body.dump();
    return reply;
  }

  #refusal(status: number): Unreachable {
    const refusal = (problem: string, fix?: string): Unreachable =>
      new Unreachable(`${this.address} ${problem} (HTTP ${status})`, fix, status);
    if (status === 401) {
      const fix = "set UNITARES_BEARER to one of the server's UNITARES_MCP_BEARER_TOKENS";
      return refusal(this.bearer ? 'refused the token' : 'requires a token', fix);
    }
    if (status === 421) {
      return refusal('refused the Host', `add ${this.#url.host} to UNITARES_MCP_ALLOWED_HOSTS on the server`);
    }
    if (status < 400)
      return refusal(
        'redirects elsewhere',
        'set UNITARES_MCP_URL, or `unitares` in the configuration, to the final address',
      );
    return status < 500 ? refusal('refused the call') : refusal('is failing', "see the server's log");
  }
}

/**
 * The SDK waits for ever on a reply that does not answer its call. So every reply is handed over as an event stream
 * whose last event fails the call. After an answer, that event is ignored.
 */
function asEventStream({ headers }: Dispatcher.ResponseData, text: string, init: RequestInit): Response {
  const { id } = JSON.parse(String(init.body)) as { id?: number };
  const failure = JSON.stringify({ jsonrpc: '2.0', id, error: { code: NO_ANSWER, message: 'no answer' } });
  const streamed = /^text\/event-stream/i.test(String(headers['content-type']));
  // JSON has line breaks only between its tokens.
  const events = streamed ? text : `data: ${text.replace(/[\r\n]/g, ' ')}`;
  const session = headers['mcp-session-id'];
  return new Response(`${events}\n\ndata: ${failure}\n\n`, {
    status: id === undefined ? 202 : 200,
    headers: { 'content-type': 'text/event-stream', ...(session && { 'mcp-session-id': String(session) }) },
  });
}
