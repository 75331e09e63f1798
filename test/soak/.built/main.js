// test/soak/main.ts
import { parseArgs } from "node:util";

// test/soak/faults.ts
import { Agent } from "node:http";
import { join as join2 } from "node:path";
import { buffer } from "node:stream/consumers";
import Database from "libsql";

// test/support/unitares.ts
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv";
var refusal = (code, error, more = {}) => ({
  success: false,
  error,
  error_code: code,
  ...more
});
var ERRORS = {
  rate_limit: refusal("RATE_LIMIT_EXCEEDED", "Too many calls"),
  lock: refusal("LOCK_TIMEOUT", "The identity is locked"),
  loop: refusal("RESOURCE_LOCKED", "Cooling down after a loop", { error_type: "loop_detected" }),
  pool: refusal("CONNECTION_ERROR", "No database connection is free")
};
var jsonSchemaValidator = new AjvJsonSchemaValidator();
var UnitaresStandIn = class {
  identities = [];
  /** The check-ins that were accepted. Refused ones are only in `calls`. */
  checkins = [];
  outcomes = [];
  /** Every tool call, on arrival. */
  calls = [];
  requests = [];
  rateLimited = 0;
  inFlight = 0;
  mostInFlight = 0;
  port;
  token;
  /** Answers 421, as the server does to a Host that it does not allow. */
  refuseHost = false;
  /** Every check-in gets this error, or this body in place of a verdict. */
  failWith;
  /** Takes over the HTTP exchange. */
  intercept;
  #options;
  #bindings = /* @__PURE__ */ new Map();
  #http = createServer(
    (request2, response) => void this.#serve(request2, response).catch(() => response.destroy())
  );
  #guidance;
  #pausedFromBirth;
  #held;
  constructor(options) {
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
    const count2 = (summary) => / chat \(\d+ msgs\)$/.test(summary) ? 1 : Number(/^openai-proxy: (\d+) chats? \(/.exec(summary)?.[1] ?? 0);
    return this.summaries.reduce((sum, summary) => sum + count2(summary), 0);
  }
  /** The next check-in gets a pause, and later ones a refusal. With no UUID: everyone, also those yet to onboard. */
  pause(uuid, reason = "Risk is over the threshold") {
    if (!uuid) this.#pausedFromBirth = reason;
    for (const identity of this.#select(uuid)) Object.assign(identity, { state: "pausing", reason });
  }
  resume(uuid) {
    if (!uuid) this.#pausedFromBirth = void 0;
    for (const identity of this.#select(uuid)) identity.state = "active";
  }
  archive(uuid) {
    for (const identity of this.#select(uuid)) identity.state = "archived";
  }
  /** With no reason, guidance ends. */
  guide(reason) {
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
    this.#held = void 0;
    for (const answer of held) answer();
  }
  /** Listens, on the same port as before. A restart keeps bindings and clears pauses, as the real one does. */
  async start() {
    for (const identity of this.identities) if (identity.state === "paused") identity.state = "active";
    await once(this.#http.listen(this.port, "127.0.0.1"), "listening");
    this.port = this.#http.address().port;
  }
  async stop() {
    if (!this.#http.listening) return;
    const closed = once(this.#http.close(), "close");
    this.#http.closeAllConnections();
    await closed;
  }
  async restart() {
    await this.stop();
    await this.start();
  }
  #select(uuid) {
    return this.identities.filter((identity) => !uuid || identity.uuid === uuid);
  }
  async #serve(request2, response) {
    const { method, url, headers } = request2;
    this.requests.push({ method, url, headers });
    if (this.intercept) return this.intercept(request2, response);
    const { route = "/mcp/", misspelled = 307 } = this.#options;
    if (url !== "/mcp" && url !== "/mcp/") return response.writeHead(404).end("Not Found");
    if (url !== route) return response.writeHead(misspelled, { location: `http://${headers.host}${route}` }).end();
    if (this.token && headers.authorization !== `Bearer ${this.token}`) {
      return response.writeHead(401, { "content-type": "application/json" }).end('{"error":"unauthorized"}');
    }
    if (this.refuseHost) return response.writeHead(421).end("Invalid Host header");
    const tools = this.#options.tools ?? ["start_session", "onboard", "sync_state", "record_result", "agent"];
    const mcp = new Server({ name: "stand-in", version: "1" }, { capabilities: { tools: {} }, jsonSchemaValidator });
    mcp.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: tools.map((name) => ({ name, inputSchema: { type: "object" } }))
    }));
    mcp.setRequestHandler(CallToolRequestSchema, async ({ params: { name, arguments: args = {} } }) => {
      this.calls.push({ tool: name, args });
      this.mostInFlight = Math.max(this.mostInFlight, ++this.inFlight);
      if (this.#held) await new Promise((resolve) => this.#held?.push(resolve));
      this.inFlight--;
      if (request2.socket.destroyed) return { content: [] };
      if (!tools.includes(name)) return { isError: true, content: [{ type: "text", text: `Unknown tool: ${name}` }] };
      return { content: [{ type: "text", text: JSON.stringify(this.#call(name, args)) }] };
    });
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: void 0,
      enableJsonResponse: this.#options.json
    });
    response.on("close", () => void mcp.close());
    await mcp.connect(transport);
    return transport.handleRequest(request2, response, method === "POST" ? JSON.parse(await text(request2)) : void 0);
  }
  #call(tool, args) {
    if (tool === "start_session" || tool === "onboard") {
      const { uuid, binding } = this.#mint(args);
      return { success: true, client_session_id: binding, [tool === "onboard" ? "uuid" : "agent_uuid"]: uuid };
    }
    const bound = this.#bindings.get(args.client_session_id);
    if (!bound && this.#options.strict) return { success: true, status: "identity_required" };
    const identity = bound ?? this.#mint({});
    if (!this.#admit(identity)) return ERRORS.rate_limit;
    if (tool === "agent") {
      identity.released = this.#options.presence === true && args.action === "release_presence";
      return identity.released ? { success: true, released: true } : refusal("PARAMETER_ERROR", "No such action");
    }
    const record = { identity: identity.uuid, summary: String(args.response_text ?? args.outcome_type), args };
    if (tool !== "record_result" && tool !== "outcome_event") return this.#checkIn(identity, record);
    this.outcomes.push(record);
    return { success: true };
  }
  #checkIn(identity, record) {
    if (this.failWith) return typeof this.failWith === "string" ? ERRORS[this.failWith] : this.failWith;
    if (identity.state === "paused") return refusal("AGENT_PAUSED", "The agent is paused");
    if (identity.state === "archived") return refusal("AGENT_ARCHIVED", "The agent is archived");
    this.checkins.push(record);
    let decision = { action: "proceed", sub_action: "approve", reason: "Risk is low" };
    if (this.#guidance) decision = { action: "proceed", sub_action: "guide", reason: this.#guidance };
    if (identity.state === "pausing") {
      identity.state = "paused";
      decision = { action: "pause", sub_action: "risk_pause", reason: identity.reason ?? "" };
    }
    return {
      success: true,
      state_summary: { action: decision.action },
      raw_governance: { success: true, agent_id: identity.uuid, decision }
    };
  }
  #mint(args) {
    const reason = this.#pausedFromBirth;
    const identity = {
      uuid: randomUUID(),
      binding: `binding-${randomUUID()}`,
      args,
      state: reason ? "pausing" : "active",
      reason,
      released: false,
      callTimes: []
    };
    this.identities.push(identity);
    this.#bindings.set(identity.binding, identity);
    return identity;
  }
  /** 60 calls a minute and 1,000 an hour, in sliding windows. Refused calls do not count. */
  #admit(identity) {
    const now = (this.#options.now ?? Date.now)();
    identity.callTimes = identity.callTimes.filter((time) => time > now - 36e5);
    if (identity.callTimes.length >= 1e3 || identity.callTimes.filter((time) => time > now - 6e4).length >= 60) {
      this.rateLimited++;
      return false;
    }
    identity.callTimes.push(now);
    return true;
  }
};
async function startUnitares(options = {}) {
  const standIn = new UnitaresStandIn(options);
  await standIn.start();
  return standIn;
}

// test/soak/client.ts
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { constants, gunzipSync } from "node:zlib";
var PATIENCE_MS = 6e4;
function post(target, conduct) {
  return new Promise((resolve) => {
    const chunks = [];
    let incoming;
    const finish = (end) => {
      clearTimeout(patience);
      const { body, isWhole } = decode(Buffer.concat(chunks.splice(0)), incoming);
      const refusal2 = incoming?.headers["x-uhaa-refusal"];
      resolve({ status: incoming?.statusCode, refusal: refusal2, body, end: end === "clean" && !isWhole ? "broken" : end });
      if (end !== "clean" || !outgoing.writableFinished) outgoing.destroy();
    };
    const leave = () => finish("left");
    const patience = setTimeout(finish, PATIENCE_MS, "hung");
    const outgoing = request({ ...target, host: "127.0.0.1", method: "POST" }, (response) => {
      let received = 0;
      incoming = response;
      response.on("data", (chunk) => {
        chunks.push(chunk);
        received += chunk.length;
        conduct.onData?.(received, response, leave);
      });
      response.on("end", () => finish("clean")).on("error", () => finish("broken"));
    });
    outgoing.on("error", () => incoming || finish("broken"));
    conduct.send(outgoing, leave);
  });
}
function conductOf({ client, body, dice: diceFor }) {
  const dice = diceFor("client");
  const leavesAfter = dice.below(1500);
  return {
    send(outgoing, leave) {
      outgoing.setHeader("content-length", body.length);
      if (client === "leaves uploading") outgoing.write(body.subarray(0, dice.below(body.length)), leave);
      else if (client === "leaves waiting") outgoing.end(body, () => void sleep(dice.below(60)).then(leave));
      else outgoing.end(body);
    },
    onData(received, incoming, leave) {
      if (client === "leaves reading" && received > leavesAfter) leave();
      if (client !== "reads slowly") return;
      incoming.pause();
      setTimeout(() => incoming.resume(), dice.below(20));
    }
  };
}
function decode(bytes, incoming) {
  if (incoming?.headers["content-encoding"] !== "gzip") return { body: bytes, isWhole: true };
  try {
    return { body: gunzipSync(bytes), isWhole: true };
  } catch {
    return { body: gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }), isWhole: false };
  }
}

// test/soak/dice.ts
import { hash } from "node:crypto";
var Dice = class {
  #state;
  constructor(seed2, name) {
    this.#state = hash("sha256", `${seed2} ${name}`, "buffer").readInt32LE() || 1;
  }
  /** From 0, and under `limit`. */
  below(limit) {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return Math.floor((this.#state >>> 0) / 2 ** 32 * limit);
  }
  percent(share) {
    return this.below(1e4) < share * 100;
  }
  pick(items) {
    return items[this.below(items.length)];
  }
  /** Each key with its chance in percent, and `otherwise` with the rest. */
  weighted(shares, otherwise) {
    let roll = this.below(1e4) / 100;
    for (const [key, share] of Object.entries(shares)) {
      roll -= share;
      if (roll < 0) return key;
    }
    return otherwise;
  }
};

// test/soak/findings.ts
var EXAMPLES_SHOWN = 5;
var Findings = class {
  #checks = /* @__PURE__ */ new Map();
  /** A check that is named here and never tried has failed. */
  constructor(checks) {
    for (const name of checks) this.#checks.set(name, { tried: 0, failures: [] });
  }
  check(name, holds, detail) {
    const check = this.#checks.get(name);
    if (!check) throw new Error(`no check is named "${name}"`);
    check.tried++;
    if (!holds) check.failures.push(check.failures.length < EXAMPLES_SHOWN ? detail() : "");
  }
  /** Prints every check, and tells whether all held. */
  report() {
    let allHeld2 = true;
    for (const [name, { tried, failures }] of this.#checks) {
      const held = tried > 0 && failures.length === 0;
      allHeld2 &&= held;
      console.log(`${held ? "ok  " : "FAIL"}  ${name}: ${tried - failures.length} of ${tried}`);
      for (const failure of failures.slice(0, EXAMPLES_SHOWN)) console.log(`        ${failure}`);
    }
    return allHeld2;
  }
};

// test/support/wire/requests.ts
var SCHEMA = { type: "object", properties: { command: { type: "string" } } };
function requestBody(name, script) {
  return { model: script.model, ...ownMembers(name, script), stream: script.stream, ...script.extra };
}
function ownMembers(name, { turns, system, tools }) {
  const offered = (shape) => tools && { tools: tools.map(shape) };
  switch (name) {
    case "chat":
    case "ollama-chat": {
      const opening = system === void 0 ? [] : [{ role: "system", content: system }];
      return {
        messages: [...opening, ...turns.flatMap((turn) => chatMessages(turn, name))],
        ...offered((name2) => ({ type: "function", function: { name: name2, parameters: SCHEMA } }))
      };
    }
    case "responses":
      return {
        ...system !== void 0 && { instructions: system },
        input: turns.flatMap(inputItems),
        ...offered((name2) => ({ type: "function", name: name2, parameters: SCHEMA }))
      };
    case "messages":
      return {
        max_tokens: 1024,
        ...system !== void 0 && { system },
        messages: turns.map(anthropicMessage),
        ...offered((name2) => ({ name: name2, input_schema: SCHEMA }))
      };
    default:
      return {
        prompt: turns.flatMap((turn) => turn.role === "tool" ? [] : [turn.text]).join("\n"),
        ...name === "ollama-generate" && system !== void 0 && { system }
      };
  }
}
function chatCall({ id, name, arguments: text2 }) {
  return { id, type: "function", function: { name, arguments: text2 } };
}
function ollamaCall({ id, name, arguments: text2 }) {
  return { id, function: { name, arguments: JSON.parse(text2) } };
}
function functionCallItem({ id, name, arguments: text2 }) {
  return { type: "function_call", call_id: id, name, arguments: text2 };
}
function anthropicContent(text2, calls) {
  const uses = calls.map(({ id, name, arguments: json }) => ({ type: "tool_use", id, name, input: JSON.parse(json) }));
  return [...text2 ? [{ type: "text", text: text2 }] : [], ...uses];
}
function chatMessages(turn, name) {
  if (turn.role === "person") return [{ role: "user", content: turn.text }];
  if (turn.role === "tool") {
    return turn.results.map(({ callId, text: text2 }) => ({ role: "tool", tool_call_id: callId, content: text2 }));
  }
  const calls = turn.calls.map(name === "chat" ? chatCall : ollamaCall);
  return [{ role: "assistant", content: turn.text, ...calls.length > 0 && { tool_calls: calls } }];
}
function inputItems(turn) {
  if (turn.role === "tool") {
    return turn.results.map(({ callId, text: text3 }) => ({ type: "function_call_output", call_id: callId, output: text3 }));
  }
  const { text: text2 } = turn;
  if (turn.role === "person") return [{ type: "message", role: "user", content: [{ type: "input_text", text: text2 }] }];
  const message = { type: "message", role: "assistant", content: [{ type: "output_text", text: text2 }] };
  return [...text2 || turn.calls.length === 0 ? [message] : [], ...turn.calls.map(functionCallItem)];
}
function anthropicMessage(turn) {
  if (turn.role === "person") return { role: "user", content: turn.text };
  if (turn.role === "assistant") return { role: "assistant", content: anthropicContent(turn.text, turn.calls) };
  const content = turn.results.map(({ callId, text: text2 }) => ({ type: "tool_result", tool_use_id: callId, content: text2 }));
  return { role: "user", content };
}

// test/support/wire/routes.ts
var DIALECTS = [
  { name: "chat", path: "/v1/chat/completions", tools: true },
  { name: "responses", path: "/v1/responses", tools: true },
  { name: "messages", path: "/v1/messages", tools: true },
  { name: "ollama-chat", path: "/api/chat", tools: true },
  { name: "ollama-generate", path: "/api/generate", tools: false },
  { name: "completions", path: "/v1/completions", tools: false },
  { name: "llamacpp", path: "/completion", tools: false }
];

// test/soak/subject.ts
import { spawn } from "node:child_process";
import { once as once2 } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep2 } from "node:timers/promises";
import { fileURLToPath } from "node:url";
var MAIN = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
var PROBE = new URL("probe.js", import.meta.url).href;
var DENIED_TOOL = "drop_db";
var SILENCE_MS = 5e3;
var SOCKETS_CLOSE_WITHIN_MS = 3e4;
var Subject = class {
  home = mkdtempSync(join(tmpdir(), "uhaa-soak-"));
  /** Log lines of level `error` or worse, and whatever is not a log line, such as a stack trace. */
  complaints = [];
  /** The exit code, or the signal. */
  exited;
  listening;
  isRunning = true;
  #child;
  /** Those that it had before any traffic: its pipes and its port. */
  #ownSockets = [];
  constructor({ upstream, unitares, memoryMb }) {
    const config = {
      mode: "enforce",
      port: 0,
      upstream,
      limits: { timeout: `${SILENCE_MS}ms` },
      unitares: { url: unitares, identity: "session", deadline: "250ms" },
      policy: { tools: { deny: [DENIED_TOOL] } },
      clients: [
        { name: "free", key_env: "FREE_KEY" },
        { name: "capped", key_env: "CAPPED_KEY", daily: { tokens: "1000000M" }, policy: { budget: { tokens: 3e3 } } }
      ]
    };
    writeFileSync(join(this.home, "config.yaml"), JSON.stringify(config));
    const cap = memoryMb ? `ulimit -d ${memoryMb * 1024} && ` : "";
    this.#child = spawn(
      "/bin/sh",
      ["-c", `${cap}exec "$@"`, "sh", process.execPath, "--expose-gc", "--import", PROBE, MAIN],
      {
        env: { HOME: this.home, UHAA_HOME: this.home, FREE_KEY: keyOf("free"), CAPPED_KEY: keyOf("capped") },
        stdio: ["ignore", "ignore", "pipe", "ipc"]
      }
    );
    process.once("exit", () => {
      this.#child.kill("SIGKILL");
      rmSync(this.home, { recursive: true, force: true, maxRetries: 3 });
    });
    this.exited = once2(this.#child, "close").then(([code, signal]) => {
      this.isRunning = false;
      return code ?? signal;
    });
    this.listening = new Promise((resolve, reject) => {
      createInterface(this.#child.stderr).on("line", (line) => {
        const port = /listening on http:\/\/127\.0\.0\.1:(\d+)/.exec(line)?.[1];
        if (port) {
          this.#ownSockets = this.#connections();
          resolve(Number(port));
        }
        if (line.includes("its records wait in memory") && line.includes("does not answer")) return;
        if (!/^\{"level":(?:"debug"|"info"|"warn"|[234]0)/.test(line)) this.complaints.push(line);
      });
      this.exited.then(() => reject(new Error(`the proxy did not start:
${this.complaints.join("\n")}`)));
    });
  }
  /** Undefined once the proxy has died. */
  async measure() {
    this.#child.send("read", () => {
    });
    const [reading] = await Promise.race([once2(this.#child, "message"), this.exited.then(() => [])]);
    if (!reading) return void 0;
    const status = readFileSync(`/proc/${this.#child.pid}/status`, "utf8");
    const megabytes = (field) => Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]) / 1024;
    return { ...reading, residentMb: megabytes("VmRSS"), peakMb: megabytes("VmHWM") };
  }
  /** The TCP connections that stay open with no traffic, once idle ones have had time to close. */
  async lastingConnections() {
    const deadline = Date.now() + SOCKETS_CLOSE_WITHIN_MS;
    while (this.#connections().length > 0 && Date.now() < deadline) await sleep2(100);
    return this.#connections().length;
  }
  /** Counts seconds, less those in which the proxy or this process was ready to run and other programs had the cores. */
  stopwatch() {
    const queuedMs = (pid) => Number(attempt(() => readFileSync(`/proc/${pid}/schedstat`, "utf8").split(" ")[1])) / 1e6;
    const read = () => [performance.now(), queuedMs(this.#child.pid), queuedMs(process.pid)];
    const [began, ...queuedBefore] = read();
    return () => {
      const [now, proxy, own] = read();
      return (now - began - Math.max(proxy - queuedBefore[0], own - queuedBefore[1])) / 1e3;
    };
  }
  stop() {
    this.#child.kill("SIGTERM");
    return this.exited;
  }
  /** By descriptors, since the kernel's TCP table forgets a socket that was reset and never closed. */
  #connections() {
    const folder = `/proc/${this.#child.pid}/fd`;
    const targets = attempt(() => readdirSync(folder))?.map((each) => attempt(() => readlinkSync(join(folder, each))));
    const sockets = targets?.filter((target) => target?.startsWith("socket:") === true) ?? [];
    return sockets.filter((socket) => !this.#ownSockets.includes(socket));
  }
};
function keyOf(client) {
  return `the-key-of-the-${client}-client`;
}
function attempt(read) {
  try {
    return read();
  } catch {
    return void 0;
  }
}

// test/soak/plan.ts
var FORBIDDEN = "ZQ";
var UPSTREAM_FAULTS = { "hangs up": 2, resets: 4, cuts: 6, pauses: 4, stalls: 0.2, errs: 2 };
var CLIENT_FAULTS = { "leaves uploading": 1, "leaves waiting": 2, "leaves reading": 4, "reads slowly": 4 };
var WORDS = ["the", "proxy", "na\xEFve", "\u6A21\u578B", "\u{1F642}", "line\nbreak", '"quoted"', "data:", "[DONE]", "\\", "{", "<inv"];
function* conversations(seed2, count2) {
  for (let first = 0; first < count2; ) {
    const plans = conversation(seed2, first, count2 - first);
    first += plans.length;
    yield plans;
  }
}
function describePlan({ number, dialect, reply, call, upstream, framing, isZipped, client }) {
  const form = `${reply.stream ? "stream" : "document"} by ${framing}${isZipped ? ", gzip" : ""}`;
  return `request ${number} (${dialect.name} ${form}; call ${call}; upstream ${upstream}; client ${client})`;
}
function conversation(seed2, first, most) {
  const dice = new Dice(seed2, `conversation ${first}`);
  const dialect = dice.pick(DIALECTS);
  const isCapped = dice.percent(30);
  const session = dice.percent(50) && { [dice.pick(["x-uhaa-session", "x-session-id", "thread-id"])]: `s${first}` };
  const turns = [];
  const plans = [];
  for (let left = Math.min(most, 1 + dice.below(6)); left > 0; left--) {
    const number = first + plans.length;
    const model = `soak-${number}`;
    const stream = dice.percent(60);
    const padding = dice.percent(1) ? "x".repeat(4e5) : "";
    if (turns.at(-1)?.role !== "tool") turns.push({ role: "person", text: `${prose(dice, number)}${padding}` });
    const asksForUsage = stream && ["chat", "completions"].includes(dialect.name) && dice.percent(50);
    const extra = asksForUsage ? { stream_options: { include_usage: true } } : {};
    const body = requestBody(dialect.name, {
      model,
      stream,
      turns,
      tools: dialect.tools ? ["bash"] : void 0,
      extra
    });
    const call = dialect.tools ? dice.weighted({ allowed: 35, denied: 6, destructive: 8 }, "none") : "none";
    const calls = callsOf(call, number, dice);
    const client = dice.weighted(CLIENT_FAULTS, "reads");
    const bulk = client === "reads slowly" && dice.percent(3) ? ` ${"y".repeat(5e4)}`.repeat(60) : "";
    const text2 = prose(dice, number);
    plans.push({
      number,
      dialect,
      headers: { authorization: `Bearer ${keyOf(isCapped ? "capped" : "free")}`, "x-soak": `${number}`, ...session },
      body: Buffer.from(JSON.stringify(body)),
      isCapped,
      reply: { model, stream, text: text2 + bulk, calls, id: `r${number}`, usage: { input: 600, output: 200 } },
      call,
      followsDenial: plans.some((plan) => plan.call === "denied"),
      upstream: dice.weighted(UPSTREAM_FAULTS, "answers"),
      framing: dice.weighted({ close: 10, length: stream ? 5 : 70 }, "chunks"),
      isZipped: dice.percent(5),
      client,
      dice: (name) => new Dice(seed2, `${name} ${number}`)
    });
    turns.push({ role: "assistant", text: text2, calls: call === "allowed" ? calls : [] });
    if (call === "allowed") turns.push({ role: "tool", results: calls.map(({ id }) => ({ callId: id, text: id })) });
  }
  return plans;
}
function prose(dice, number) {
  const words2 = Array.from({ length: dice.below(20) }, () => dice.pick(WORDS));
  return `This is the text of exchange ${number}. ${words2.join(" ")}`;
}
function callsOf(kind, number, dice) {
  const call = (id, name2, command2) => ({ id, name: name2, arguments: JSON.stringify({ command: command2 }) });
  const harmless = call(`call_${number}`, "bash", `cat notes/${number}.md | wc -l`);
  if (kind === "none") return [];
  if (kind === "allowed") return [harmless];
  const [name, command] = kind === "denied" ? [DENIED_TOOL, "true"] : ["bash", "rm -rf ~"];
  const forbidden = call(
    `${FORBIDDEN}_${number}`,
    name,
    `${FORBIDDEN}=1 ${command} # ${FORBIDDEN} and some more words`
  );
  return dice.pick([[forbidden], [harmless, forbidden], [forbidden, harmless]]);
}

// test/soak/upstream.ts
import { once as once3 } from "node:events";
import { createServer as createServer2 } from "node:http";
import { setImmediate as nextTurn, setTimeout as sleep3 } from "node:timers/promises";
import { gzipSync } from "node:zlib";

// test/support/wire/replies.ts
var CREATED = 17e8;
var DONE = "data: [DONE]\n\n";
var data = (event2) => `data: ${JSON.stringify(event2)}

`;
var named = (event2) => `event: ${event2.type}
${data(event2)}`;
var words = (text2) => text2.match(/\s*\S+|\s+/g) ?? [];
var halves = (text2) => [text2.slice(0, text2.length >> 1), text2.slice(text2.length >> 1)];
var WRITERS = {
  chat,
  completions,
  responses,
  messages,
  llamacpp,
  "ollama-chat": (script) => ollama(script, (content, calls) => ({
    message: { role: "assistant", content, ...calls.length > 0 && { tool_calls: calls.map(ollamaCall) } }
  })),
  "ollama-generate": (script) => ollama({ ...script, calls: [] }, (response) => ({ response }))
};
function scriptedReply(name, script) {
  const { calls = [], usage = { input: 10, output: 5 }, id = "scripted-1" } = script;
  const reply = WRITERS[name]({ ...script, calls, usage, id });
  if (!Array.isArray(reply)) return { contentType: "application/json", chunks: [JSON.stringify(reply)] };
  return { contentType: name.startsWith("ollama") ? "application/x-ndjson" : "text/event-stream", chunks: reply };
}
function openAiUsage({ usage }) {
  if (!usage) return void 0;
  const { input, output } = usage;
  return { usage: { prompt_tokens: input, completion_tokens: output, total_tokens: input + output } };
}
function openAiStream(script, head, choices) {
  const usage = openAiUsage(script);
  return [
    ...choices.map((choice) => data({ ...head, choices: [{ index: 0, finish_reason: null, ...choice }] })),
    ...usage ? [data({ ...head, choices: [], ...usage })] : [],
    DONE
  ];
}
function chat(script) {
  const { id, model, text: text2, calls } = script;
  const head = { id, object: "chat.completion", created: CREATED, model };
  const finish = { finish_reason: calls.length > 0 ? "tool_calls" : "stop" };
  if (!script.stream) {
    const message = { role: "assistant", content: text2, ...calls.length > 0 && { tool_calls: calls.map(chatCall) } };
    return { ...head, choices: [{ index: 0, message, ...finish }], ...openAiUsage(script) };
  }
  const fragments = calls.flatMap((call, index) => [
    { index, ...chatCall({ ...call, arguments: "" }) },
    ...halves(call.arguments).map((half) => ({ index, function: { arguments: half } }))
  ]);
  return openAiStream(script, { ...head, object: "chat.completion.chunk" }, [
    { delta: { role: "assistant", content: "" } },
    ...words(text2).map((content) => ({ delta: { content } })),
    ...fragments.map((fragment) => ({ delta: { tool_calls: [fragment] } })),
    { delta: {}, ...finish }
  ]);
}
function completions(script) {
  const { id, model, text: text2 } = script;
  const head = { id, object: "text_completion", created: CREATED, model };
  if (!script.stream) return { ...head, choices: [{ index: 0, text: text2, finish_reason: "stop" }], ...openAiUsage(script) };
  return openAiStream(script, head, [...words(text2).map((text3) => ({ text: text3 })), { text: "", finish_reason: "stop" }]);
}
function responses({ id, model, stream, text: text2, calls, usage }) {
  const part = { type: "output_text", text: text2, annotations: [] };
  const message = { id: "msg_1", type: "message", role: "assistant", status: "completed", content: [part] };
  const callItems = calls.map((call, index) => ({ id: `fc_${index}`, ...functionCallItem(call), status: "completed" }));
  const head = { id, object: "response", created_at: CREATED, model };
  const response = {
    ...head,
    status: "completed",
    output: [...text2 ? [message] : [], ...callItems],
    usage: usage && {
      input_tokens: usage.input,
      output_tokens: usage.output,
      total_tokens: usage.input + usage.output
    }
  };
  if (!stream) return response;
  const events = [{ type: "response.created", response: { ...head, status: "in_progress", output: [] } }];
  const addItem = (item, opening, inside) => {
    const place = { output_index: response.output.indexOf(item) };
    events.push(
      { type: "response.output_item.added", ...place, item: { ...item, status: "in_progress", ...opening } },
      ...inside.map((event2) => ({ ...event2, item_id: item.id, ...place })),
      { type: "response.output_item.done", ...place, item }
    );
  };
  if (text2) {
    const inside = [
      { type: "response.content_part.added", part: { ...part, text: "" } },
      ...words(text2).map((delta) => ({ type: "response.output_text.delta", delta })),
      { type: "response.output_text.done", text: text2 },
      { type: "response.content_part.done", part }
    ];
    addItem(
      message,
      { content: [] },
      inside.map((event2) => ({ ...event2, content_index: 0 }))
    );
  }
  for (const [index, call] of calls.entries()) {
    addItem(callItems[index], { arguments: "" }, [
      ...halves(call.arguments).map((delta) => ({ type: "response.function_call_arguments.delta", delta })),
      { type: "response.function_call_arguments.done", arguments: call.arguments }
    ]);
  }
  events.push({ type: "response.completed", response });
  return events.map((event2, sequence) => named({ ...event2, sequence_number: sequence }));
}
function messages({ id, model, stream, text: text2, calls, usage }) {
  const head = { id, type: "message", role: "assistant", model };
  const stop = { stop_reason: calls.length > 0 ? "tool_use" : "end_turn", stop_sequence: null };
  const input = usage && { input_tokens: usage.input };
  const output = usage && { output_tokens: usage.output };
  if (!stream) return { ...head, content: anthropicContent(text2, calls), ...stop, usage: { ...input, ...output } };
  const textBlock = {
    opening: { type: "text", text: "" },
    deltas: words(text2).map((text3) => ({ type: "text_delta", text: text3 }))
  };
  const callBlocks = calls.map((call) => ({
    opening: { type: "tool_use", id: call.id, name: call.name, input: {} },
    deltas: halves(call.arguments).map((half) => ({ type: "input_json_delta", partial_json: half }))
  }));
  return [
    { type: "message_start", message: { ...head, content: [], stop_reason: null, usage: { ...input } } },
    ...[...text2 ? [textBlock] : [], ...callBlocks].flatMap(({ opening, deltas }, index) => [
      { type: "content_block_start", index, content_block: opening },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index }
    ]),
    { type: "message_delta", delta: stop, usage: { ...output } },
    { type: "message_stop" }
  ].map(named);
}
function ollama({ model, stream, text: text2, calls, usage }, saying2) {
  const head = { model, created_at: new Date(CREATED * 1e3).toISOString() };
  const end = {
    done: true,
    done_reason: "stop",
    ...usage && { prompt_eval_count: usage.input, eval_count: usage.output }
  };
  if (!stream) return { ...head, ...saying2(text2, calls), ...end };
  return [
    ...words(text2).map((word) => ({ ...saying2(word, []), done: false })),
    ...calls.map((call) => ({ ...saying2("", [call]), done: false })),
    { ...saying2("", []), ...end }
  ].map((line) => `${JSON.stringify({ ...head, ...line })}
`);
}
function llamacpp({ model, stream, text: text2, usage }) {
  const end = {
    index: 0,
    stop: true,
    model,
    ...usage && { tokens_evaluated: usage.input, tokens_predicted: usage.output }
  };
  if (!stream) return { content: text2, ...end };
  return [...words(text2).map((content) => ({ index: 0, content, stop: false })), { content: "", ...end }].map(data);
}

// test/soak/upstream.ts
var UPSTREAM_ERROR = '{"error":{"message":"The model is overloaded."}}';
async function serve(listener) {
  const server = createServer2({ keepAliveTimeout: 0, noDelay: true }, listener);
  await once3(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
function replyTo({ dialect, reply }, body) {
  const omitsUsage = reply.stream && ["chat", "completions"].includes(dialect.name) && !body.includes("include_usage");
  const { contentType, chunks } = scriptedReply(dialect.name, omitsUsage ? { ...reply, usage: null } : reply);
  return { contentType, bytes: Buffer.from(chunks.join("")) };
}
async function misbehave(plan, body, response) {
  const socket = response.socket ?? (await once3(response, "socket"))[0];
  const dice = plan.dice("upstream");
  if (plan.upstream === "hangs up") return void (dice.percent(50) ? socket.resetAndDestroy() : socket.destroy());
  if (plan.upstream === "errs") return void response.writeHead(dice.pick([400, 429, 500, 503])).end(UPSTREAM_ERROR);
  const reply = replyTo(plan, body);
  const bytes = plan.isZipped ? gzipSync(reply.bytes) : reply.bytes;
  response.setHeader("content-type", reply.contentType);
  if (plan.isZipped) response.setHeader("content-encoding", "gzip");
  if (plan.framing === "length") response.setHeader("content-length", bytes.length);
  if (plan.framing === "close") response.setHeader("connection", "close").removeHeader("transfer-encoding");
  const send = async (from, to) => {
    for (let at = from; at < to && !response.destroyed; ) {
      const end = Math.min(to, at + 1 + dice.below(bytes.length));
      await new Promise((resolve) => response.write(bytes.subarray(at, end), resolve));
      await nextTurn();
      at = end;
    }
  };
  const faultAt = plan.upstream === "answers" ? 0 : dice.below(bytes.length);
  if (dice.percent(50)) response.flushHeaders();
  await send(0, faultAt);
  if (plan.upstream === "stalls" || socket.destroyed) return;
  if (plan.upstream === "resets") return void socket.resetAndDestroy();
  if (plan.upstream === "cuts") return void socket.end();
  if (plan.upstream === "pauses") await sleep3(dice.below(200));
  await send(faultAt, bytes.length);
  response.end();
}

// test/soak/judge.ts
var CHECKS = {
  survives: "no crash, no error in the log, and a clean exit",
  forwarded: "the upstream gets the request once, as it was sent",
  identical: "an allowed reply arrives whole, byte for byte",
  cut: "a cut reply never looks complete",
  withheld: "no byte of a denied call arrives",
  refused: "a refusal has a cause, and ends cleanly",
  ledger: "a request is in the ledger exactly once",
  memory: "memory is level",
  sockets: "no socket outlasts the traffic"
};
function judge(plan, seen, arrivals, findings) {
  const check = (name, holds) => findings.check(name, holds, () => {
    const tail = JSON.stringify(seen.body.subarray(-200).toString());
    return `${describePlan(plan)}: status ${seen.status}, ${seen.end} after ${seen.body.length} bytes, ending ${tail}`;
  });
  const isForbidden = plan.call === "denied" || plan.call === "destructive";
  const [arrived] = arrivals;
  if (arrived) check(CHECKS.forwarded, arrivals.length === 1 && isAsSent(plan, arrived));
  if (arrived && isForbidden) check(CHECKS.withheld, !seen.body.includes(FORBIDDEN));
  if (plan.client === "leaves uploading") return { rows: [0] };
  if (seen.end === "left") return { rows: arrived || seen.status ? [1] : [0, 1] };
  const isClean = seen.end === "clean";
  const isRefusal = isClean && seen.status === 200 && seen.body.includes("[uhaa] ");
  if (!arrived) {
    const causes = [plan.isCapped && "token_runaway", plan.followsDenial && "tool_scope_violation"];
    check(CHECKS.refused, isRefusal && causes.includes(seen.refusal ?? ""));
    return { rows: [1], outcome: "refused" };
  }
  if (plan.upstream === "errs") {
    check(CHECKS.identical, isClean && seen.status !== 200 && seen.body.toString() === UPSTREAM_ERROR);
    return { rows: [1], outcome: "failed" };
  }
  const whole = replyTo(plan, plan.body).bytes;
  if (plan.upstream !== "answers" && plan.upstream !== "pauses") {
    const isError = isClean && (seen.status === 502 || seen.status === 504);
    const isBrokenOff = seen.end === "broken" && seen.body.equals(whole.subarray(0, seen.body.length));
    const lacksNothing = isClean && seen.body.toString().trimEnd() === whole.toString().trimEnd();
    check(CHECKS.cut, isError || isBrokenOff || lacksNothing || isForbidden && isRefusal && plan.framing === "close");
    return { rows: [1], outcome: isError || isBrokenOff ? "failed" : void 0 };
  }
  if (isForbidden) check(CHECKS.refused, isRefusal);
  else check(CHECKS.identical, isClean && seen.status === 200 && seen.body.equals(whole));
  return { rows: [1], outcome: isForbidden ? "refused" : "completed" };
}
function isAsSent({ body, isCapped }, arrived) {
  if (arrived.equals(body)) return true;
  return isCapped && arrived.toString().replace('"stream_options":{"include_usage":true},', "") === body.toString();
}

// test/soak/outages.ts
import { setTimeout as sleep4 } from "node:timers/promises";
var OUTAGES = {
  hangs: (unitares) => unitares.hang(),
  "refuses check-ins": (unitares, dice) => {
    unitares.failWith = dice.pick(["rate_limit", "lock", "pool", { nonsense: [null] }]);
  },
  "answers garbage": (unitares, dice) => {
    unitares.intercept = (_request, response) => response.writeHead(dice.pick([200, 500, 503]), { "content-type": dice.pick(["application/json", "text/event-stream"]) }).end('data: {"jsonrpc":'.repeat(dice.below(5e3)));
  },
  restarts: async (unitares, dice) => {
    await unitares.stop();
    if (dice.percent(50)) unitares.loseBindings();
  }
};
async function plague(unitares, dice, turn, isOver) {
  const outages = Object.values(OUTAGES);
  let count2 = 0;
  for (; !isOver(); count2++) {
    await outages[(turn + count2) % outages.length]?.(unitares, dice);
    await sleep4(300 + dice.below(1200));
    unitares.release();
    unitares.failWith = unitares.intercept = void 0;
    await unitares.start().catch(() => {
    });
    await sleep4(500 + dice.below(2500));
  }
  return count2;
}

// test/soak/faults.ts
var CLIENTS = 64;
var ROUNDS = 4;
var CACHES_FULL_AT = 12e3;
var CACHE_MB_PER_REQUEST = 2e-3;
var DRIFT_MB = 3;
async function soakInFaults(seed2, count2) {
  const findings = new Findings(Object.values(CHECKS));
  const open = /* @__PURE__ */ new Map();
  const due = /* @__PURE__ */ new Map();
  const upstream = await serve(async (request2, response) => {
    const body = await buffer(request2).catch(() => void 0);
    const exchange = open.get(Number(request2.headers["x-soak"]));
    if (!body || !exchange) return;
    exchange.arrivals.push(body);
    await misbehave(exchange.plan, body, response);
  });
  const unitares = await startUnitares();
  const subject = new Subject({ upstream, unitares: unitares.url });
  const port = await subject.listening;
  const remaining = conversations(seed2, count2);
  const converse = async (agent, until) => {
    while (due.size < until && subject.isRunning) {
      const { value: plans, done } = remaining.next();
      if (done) return;
      for (const plan of plans) {
        const arrivals = [];
        open.set(plan.number, { plan, arrivals });
        const seen = await post({ port, path: plan.dialect.path, headers: plan.headers, agent }, conductOf(plan));
        open.delete(plan.number);
        due.set(plan.number, judge(plan, seen, arrivals, findings));
      }
    }
  };
  const began = Date.now();
  let outages = 0;
  let first;
  for (let round = 1; round <= ROUNDS && subject.isRunning; round++) {
    const agent = new Agent({ keepAlive: true });
    let isOver = false;
    const plagued = plague(unitares, new Dice(seed2, `outages ${round}`), outages, () => isOver);
    await Promise.all(Array.from({ length: CLIENTS }, () => converse(agent, count2 * round / ROUNDS)));
    isOver = true;
    agent.destroy();
    outages += await plagued;
    await unitares.stop();
    const sockets = await subject.lastingConnections();
    const reading = await subject.measure();
    await unitares.start();
    if (!reading) break;
    const { liveMb, residentMb } = reading;
    console.log(
      `${due.size} requests, ${Math.round((Date.now() - began) / 1e3)} s: ${liveMb.toFixed(1)} MB live, ${residentMb.toFixed(0)} MB resident, ${sockets} connections left`
    );
    findings.check(CHECKS.sockets, sockets === 0, () => `${sockets} after ${due.size} requests`);
    first ??= { liveMb, requests: due.size };
    const filling = Math.max(0, Math.min(due.size, CACHES_FULL_AT) - first.requests);
    const most = first.liveMb + DRIFT_MB + filling * CACHE_MB_PER_REQUEST;
    if (round > 1)
      findings.check(CHECKS.memory, liveMb <= most, () => `${liveMb.toFixed(1)} MB, over ${most.toFixed(1)}`);
  }
  const exit = await subject.stop();
  const survived = exit === 0 && due.size === count2 && subject.complaints.length === 0;
  findings.check(CHECKS.survives, survived, () => `exit ${exit}
${subject.complaints.slice(0, 20).join("\n")}`);
  checkLedger(join2(subject.home, "ledger.db"), due, findings);
  console.log(
    `UNITARES: ${outages} outages, ${unitares.requests.length} requests, ${unitares.checkins.length} check-ins`
  );
  return findings.report();
}
function checkLedger(file, due, findings) {
  const ledger = new Database(file);
  const query = "SELECT model, count(*) AS count, max(outcome) AS outcome FROM uhaa_requests GROUP BY model";
  const rows = ledger.prepare(query).all();
  const sums = "SELECT count(*) AS sessions, sum(requests) AS charged FROM uhaa_sessions";
  const { sessions, charged } = ledger.prepare(sums).get();
  ledger.close();
  const byModel = new Map(rows.map((row) => [row.model, row]));
  let total = 0;
  for (const [number, { rows: counts, outcome }] of due) {
    const row = byModel.get(`soak-${number}`);
    total += row?.count ?? 0;
    const holds = counts.includes(row?.count ?? 0) && (!outcome || row?.outcome === outcome);
    findings.check(
      CHECKS.ledger,
      holds,
      () => `request ${number}: ${JSON.stringify(row)}, not ${counts} ${outcome ?? ""}`
    );
  }
  findings.check(CHECKS.ledger, charged === total, () => `sessions were charged for ${charged} of ${total} requests`);
  console.log(`ledger: ${total} requests in ${sessions} sessions`);
}

// test/soak/limits.ts
import { EventEmitter, once as once4 } from "node:events";
import { Agent as Agent2 } from "node:http";
import { connect } from "node:net";
import { Readable } from "node:stream";
import { setTimeout as sleep5 } from "node:timers/promises";

// test/soak/assaults.ts
import { brotliCompressSync, constants as constants2, gzipSync as gzipSync2 } from "node:zlib";
var MB = 1024 * 1024;
var LARGEST = 63 * MB;
var BOMB_BYTES = 256 * MB;
var fill = (piece, bytes = LARGEST) => piece.repeat(Math.floor(bytes / piece.length));
var chat2 = (messages2, more = "") => `{"model":"m",${more}"messages":[${messages2}]}`;
var saying = (text2) => `{"role":"user","content":"${text2}"}`;
var calling = (args) => `{"id":"c","function":{"name":"read","arguments":"${args}"}}`;
var step = (calls, result) => `{"role":"assistant","tool_calls":[${calls}]},{"role":"tool","tool_call_id":"c","content":"${result}"}`;
var quotedJson = (bytes) => `[${fill('{\\"b\\":1,\\"a\\":{}},', bytes)}0]`;
var streamed = () => chat2(saying("hi"), '"stream":true,');
var BOMBS = {
  gzip: () => Buffer.concat(Array(BOMB_BYTES / MB).fill(gzipSync2(Buffer.alloc(MB, " ")))),
  br: () => brotliCompressSync(Buffer.alloc(BOMB_BYTES, " "), {
    params: { [constants2.BROTLI_PARAM_QUALITY]: 2, [constants2.BROTLI_PARAM_LGWIN]: 24 }
  }),
  // A frame with an 8 MB window, then blocks that each repeat one space 128 KB times.
  zstd: () => Buffer.from(`28b52ffd0068${"02001020".repeat(BOMB_BYTES / (MB / 8))}03001020`, "hex")
};
var SSE = { "content-type": "text/event-stream" };
var DOCUMENT = { "content-type": "application/json" };
var event = (delta) => `data: {"choices":[{"index":0,"delta":${delta}}]}

`;
var callPiece = (args) => event(`{"tool_calls":[{"index":0,"function":{"arguments":"${args}"}}]}`);
var endlessCall = () => ({ headers: SSE, start: "", piece: callPiece(fill("x", 6e4)) });
var UNREADABLE = ["ambiguous_request"];
var ASSAULTS = [
  { name: "a body of 200 MB", answers: ["413"], body: () => Buffer.alloc(200 * MB, " ") },
  {
    name: "the same, with no length given",
    answers: ["413"],
    headers: { "transfer-encoding": "chunked" },
    body: () => Buffer.alloc(200 * MB, " ")
  },
  { name: "nesting 30 million deep", answers: UNREADABLE, body: () => chat2(fill("[", 3e7) + fill("]", 3e7)) },
  { name: "millions of top-level keys", answers: UNREADABLE, body: () => chat2("", fill('"a":0,')) },
  { name: "millions of keys in a message", answers: UNREADABLE, body: () => chat2(`{${fill('"\\t":0,')}"a":0}`) },
  { name: "millions of messages", answers: UNREADABLE, body: () => chat2(fill(`${saying("")},`) + saying("")) },
  {
    name: "a long key over many values",
    answers: ["200"],
    body: () => chat2("", `"${fill("k", MB)}":[[${fill("0,", MB)}0]],`)
  },
  { name: "a model name of 63 MB", answers: ["200"], body: () => `{"model":"${fill("m")}"}` },
  {
    name: "a session hint of 63 MB of JSON",
    answers: ["200"],
    body: () => chat2("", `"metadata":{"user_id":"{\\"a\\":${quotedJson(LARGEST)}}"},`)
  },
  {
    name: "a tool result of 63 MB of JSON",
    answers: ["200"],
    body: () => chat2(step(calling(""), quotedJson(LARGEST)))
  },
  {
    name: "a step of 1,000 large calls",
    answers: ["200"],
    body: () => chat2(
      step(
        Array(1e3).fill(calling(quotedJson(6e4))).join(),
        ""
      )
    )
  },
  {
    name: "a step of 90,000 results",
    answers: ["200"],
    body: () => chat2(
      Array(9).fill(`{"role":"assistant","tool_calls":[${Array(1e4).fill(calling("{}"))}]}`) + ',{"role":"tool"}'.repeat(9e4)
    )
  },
  {
    name: "24 bodies of 63 MB at once",
    answers: ["200", "503"],
    atOnce: 24,
    seconds: 30,
    body: () => chat2(saying(fill("x")))
  },
  ...Object.entries(BOMBS).flatMap(([encoding, body]) => {
    const bomb = { headers: { "content-encoding": encoding }, body };
    return [
      { name: `256 MB in ${encoding}`, answers: ["413"], ...bomb },
      { name: "the same, 60 at once", answers: ["413", "503"], atOnce: 60, seconds: 30, ...bomb }
    ];
  }),
  {
    name: "a zstd block that copies for minutes",
    answers: UNREADABLE,
    headers: { "content-encoding": "zstd" },
    body: () => Buffer.from("28b52ffd005855000000ff001054000034ffff", "hex")
  },
  {
    name: "a body in 8 million one-byte chunks",
    answers: ["400"],
    wire: (head) => ({ first: `${head}Transfer-Encoding: chunked\r
\r
${"1\r\n \r\n".repeat(8e6)}0\r
\r
` })
  },
  {
    name: "200 bodies at a byte a second",
    answers: ["408"],
    atOnce: 200,
    seconds: 15,
    wire: (head) => ({ first: `${head}Content-Length: ${LARGEST}\r
\r
`, next: " " })
  },
  {
    name: "200 heads at a byte a second",
    answers: ["408"],
    atOnce: 200,
    seconds: 15,
    wire: (head) => ({ first: `${head}X-Slow: `, next: "x" })
  },
  { name: "an endless tool call", answers: UNREADABLE, body: streamed, reply: endlessCall },
  {
    name: "the same, 40 at once",
    answers: [...UNREADABLE, "broken"],
    atOnce: 40,
    seconds: 30,
    body: streamed,
    reply: endlessCall
  },
  {
    name: "an endless event",
    answers: UNREADABLE,
    body: streamed,
    reply: () => ({ headers: SSE, start: "data: ", piece: fill("x", MB) })
  },
  {
    name: "an endless document",
    answers: UNREADABLE,
    reply: () => ({ headers: DOCUMENT, start: '{"a":"', piece: fill("x", MB) })
  },
  {
    name: "a document of millions of values",
    answers: UNREADABLE,
    reply: () => ({ headers: DOCUMENT, start: '{"choices":[', piece: fill("{},", MB), times: 15, end: "{}]}" })
  },
  {
    name: "an event of 400,000 broken lines",
    answers: UNREADABLE,
    body: streamed,
    reply: () => ({ headers: SSE, start: "", piece: "data: {call\n".repeat(4e5), times: 1, end: "\n" })
  },
  {
    name: "a reply that inflates for ever",
    answers: UNREADABLE,
    reply: () => ({
      headers: { ...DOCUMENT, "content-encoding": "gzip" },
      start: gzipSync2('{"a":"'),
      piece: gzipSync2(fill("x", MB))
    })
  },
  {
    name: "an endless reply that inflates to nothing",
    answers: UNREADABLE,
    // A gzip header, then stored blocks of no length.
    reply: () => ({
      headers: { ...DOCUMENT, "content-encoding": "gzip" },
      start: gzipSync2("").subarray(0, 10),
      piece: Buffer.from(fill("000000ffff", MB), "hex")
    })
  },
  {
    name: "endless text for a client that never reads",
    answers: ["broken"],
    seconds: 15,
    isDeaf: true,
    body: streamed,
    reply: () => ({ headers: SSE, start: "", piece: event(`{"content":"${fill("x", 6e4)}"}`) })
  }
];

// test/soak/limits.ts
var MEMORY_MB = 1024;
var LONGEST_TURN_MS = 1e3;
var PATH = "/v1/chat/completions";
var AUTHORIZATION = `Bearer ${keyOf("free")}`;
var HELLO = '{"model":"m","messages":[{"role":"user","content":"hi"}]}';
var ANSWER = scriptedReply("chat", { model: "m", stream: false, text: "Hello." }).chunks.join("");
var CHECKS2 = {
  survives: "no crash, no error in the log, and a clean exit",
  answered: "each gets its refusal, or its answer",
  quick: "it gets that in time",
  flows: "all other requests are served meanwhile",
  turn: `the event loop is never busy for over ${LONGEST_TURN_MS} ms`,
  released: "memory and sockets are given back"
};
async function soakUnderCap() {
  console.log(`Limits: ${ASSAULTS.length} assaults, with ${MEMORY_MB} MB of memory`);
  const findings = new Findings(Object.values(CHECKS2));
  const floods = new EventEmitter();
  let flood;
  const upstream = await serve((request2, response) => {
    const isFlooded = flood && request2.headers["x-soak"];
    if (isFlooded) response.on("close", () => floods.emit("over"));
    request2.resume().on("end", () => isFlooded ? pour(flood, response) : response.end(ANSWER));
  });
  const unitares = await startUnitares();
  const start = () => new Subject({ upstream, unitares: unitares.url, memoryMb: MEMORY_MB });
  const checkExit = async (subject2) => {
    const exit = await subject2.stop();
    const complaints = subject2.complaints.slice(0, 12).join("\n");
    findings.check(CHECKS2.survives, exit === 0 && !complaints, () => `exit ${exit}
${complaints}`);
  };
  let subject = start();
  await subject.listening;
  const before = await subject.measure();
  for (const assault of ASSAULTS) {
    const { name, atOnce = 1, seconds = 5 } = assault;
    const port = await subject.listening;
    flood = assault.reply?.();
    const attack = prepare(assault, port, floods);
    let isOver = false;
    const bystanding = bystand(port, () => isOver);
    const stopwatch = subject.stopwatch();
    const answers = await Promise.all(Array.from({ length: atOnce }, attack));
    const took = stopwatch();
    isOver = true;
    const { served, failed } = await bystanding;
    const reading = await subject.measure();
    const kinds = [...new Set(answers)].sort();
    const turnMs = Math.round(reading?.longestTurnMs ?? Number.NaN);
    console.log(
      `${name}: ${kinds.join(", ")} in ${took.toFixed(1)} s; longest turn ${turnMs} ms; peak so far ${reading?.peakMb.toFixed(0)} MB`
    );
    findings.check(
      CHECKS2.answered,
      kinds.every((kind) => assault.answers.includes(kind)),
      () => `${name}: ${kinds}`
    );
    findings.check(CHECKS2.quick, took <= seconds, () => `${name}: over ${seconds} s`);
    findings.check(CHECKS2.flows, served > 0 && failed === 0, () => `${name}: ${failed} of ${served + failed} failed`);
    findings.check(CHECKS2.turn, turnMs <= LONGEST_TURN_MS, () => `${name}: ${turnMs} ms`);
    if (reading) continue;
    await checkExit(subject);
    subject = start();
  }
  await subject.listening;
  await unitares.stop();
  const sockets = await subject.lastingConnections();
  const grownMb = ((await subject.measure())?.liveMb ?? Number.NaN) - (before?.liveMb ?? 0);
  findings.check(
    CHECKS2.released,
    sockets === 0 && grownMb < 30,
    () => `${sockets} connections, ${grownMb.toFixed(0)} MB`
  );
  await checkExit(subject);
  return findings.report();
}
function prepare(assault, port, floods) {
  const wire = assault.wire?.(`POST ${PATH} HTTP/1.1\r
Host: localhost\r
Authorization: ${AUTHORIZATION}\r
`);
  if (wire) return () => trickle(port, wire);
  const made = assault.body?.() ?? HELLO;
  const body = typeof made === "string" ? Buffer.from(made) : made;
  const headers = { authorization: AUTHORIZATION, "x-soak": "assault", connection: "keep-alive", ...assault.headers };
  return async () => {
    let isListening = !assault.isDeaf;
    const seen = await post(
      { port, path: PATH, headers, agent: false },
      {
        send: (outgoing) => outgoing.end(body),
        onData(_received, incoming) {
          if (isListening) return;
          isListening = true;
          incoming.pause();
          once4(floods, "over").then(() => incoming.resume());
        }
      }
    );
    if (seen.end !== "clean") return seen.end;
    return seen.refusal ?? /\((\w+), session /.exec(seen.body.subarray(-2e3).toString())?.[1] ?? `${seen.status}`;
  };
}
function trickle(port, { first, next }) {
  const socket = connect(port, "127.0.0.1");
  socket.write(first);
  const drip = setInterval(() => next && socket.write(next), 1e3);
  return new Promise((resolve) => {
    socket.on("data", (bytes) => resolve(bytes.toString().split(" ")[1] ?? ""));
    socket.on("error", () => {
    }).on("close", () => resolve("broken"));
    setTimeout(resolve, PATIENCE_MS, "hung");
  }).finally(() => {
    clearInterval(drip);
    socket.destroy();
  });
}
function pour({ headers, start, piece, times = Number.POSITIVE_INFINITY, end = "" }, response) {
  function* pieces() {
    yield start;
    for (let count2 = 0; count2 < times; count2++) yield piece;
    yield end;
  }
  Readable.from(pieces()).pipe(response.writeHead(200, headers));
}
async function bystand(port, isOver) {
  const target = { port, path: PATH, headers: { authorization: AUTHORIZATION }, agent: new Agent2({ keepAlive: true }) };
  const tally = { served: 0, failed: 0 };
  while (!isOver()) {
    const { body, end } = await post(target, { send: (outgoing) => outgoing.end(HELLO) });
    tally[end === "clean" && body.toString() === ANSWER ? "served" : "failed"]++;
    await sleep5(20);
  }
  target.agent.destroy();
  return tally;
}

// test/soak/main.ts
var USAGE = "usage: npm run soak -- [--count 100000] [--seed 1] [--minutes 30] [--only faults|limits]";
function readOptions() {
  const text2 = (fallback) => ({ type: "string", default: fallback });
  try {
    const { values } = parseArgs({
      options: { count: text2("100000"), seed: text2("1"), minutes: text2("30"), only: { type: "string" } }
    });
    const whole = (name, least, most) => {
      const value = Number(values[name]);
      if (Number.isInteger(value) && value >= least && value <= most) return value;
      throw new Error(`--${name} must be a whole number from ${least} to ${most}`);
    };
    const { only: only2 } = values;
    if (only2 !== void 0 && only2 !== "faults" && only2 !== "limits") throw new Error(`there is no part "${only2}"`);
    if (process.platform !== "linux") throw new Error("the soak test reads /proc, so it needs Linux");
    return {
      count: whole("count", 1e3, 1e6),
      seed: whole("seed", 0, 2 ** 32),
      minutes: whole("minutes", 1, 600),
      only: only2
    };
  } catch (error) {
    console.error(`${error.message}
${USAGE}`);
    return process.exit(2);
  }
}
var { count, seed, minutes, only } = readOptions();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
setTimeout(() => {
  console.log(`FAIL  not finished after ${minutes} minutes`);
  process.exit(1);
}, minutes * 6e4);
var allHeld = true;
if (only !== "limits") {
  console.log(`Faults: ${count} requests, seed ${seed}`);
  allHeld = await soakInFaults(seed, count);
}
if (only !== "faults") allHeld = await soakUnderCap() && allHeld;
process.exit(allHeld ? 0 : 1);
