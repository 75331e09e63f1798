import { requestsWithAgents } from '../store/sql/read-history.ts';
import type { Store } from '../store/store.ts';
import type { CallRecord } from '../store/types.ts';

// What `uhaa coverage --json` and the API give. These shapes are public.

export interface RouteCoverage {
  /** A dialect's name, or the method and path of a route that none reads. */
  readonly route: string;
  readonly judged: boolean;
  readonly requests: number;
  readonly ungoverned: number;
}

export interface ToolCoverage {
  readonly tool: string;
  readonly calls: number;
  /** What its calls were taken for, such as `shell` or `read`. */
  readonly judgedAs: readonly string[];
  /** The calls that were taken for nothing that the guard judges. */
  readonly unjudged: number;
  /** A line for `policy.tool_map`, while its newest call is one of those. */
  readonly toolMap: string | null;
}

export interface AgentCoverage {
  /** The product in its `User-Agent`. */
  readonly agent: string | null;
  readonly routes: readonly RouteCoverage[];
  readonly tools: readonly ToolCoverage[];
}

export interface CoverageReport {
  readonly requests: number;
  /** Only the newest requests in the range were read. */
  readonly truncated: boolean;
  readonly agents: readonly AgentCoverage[];
}

type Tally<Row> = Map<string, { -readonly [Key in keyof Row]: Row[Key] }>;

/** Which routes and tools each agent has used since a time, and which of them were judged. */
export async function coverageReport(store: Store, since: number, mostRequests: number): Promise<CoverageReport> {
  const seen = new Map<string | null, { routes: Tally<RouteCoverage>; tools: Tally<ToolCoverage> }>();
  let requests = 0;
  let truncated = false;
  for await (const { agent, dialect, route, ungoverned, calls } of requestsWithAgents(store, since)) {
    truncated = requests === mostRequests;
    if (truncated) break;
    requests++;
    const { routes, tools } = entryOf(seen, agent, () => ({ routes: new Map(), tools: new Map() }));
    const name = route ?? dialect;
    const used = entryOf(routes, name, () => ({ route: name, judged: route === null, requests: 0, ungoverned: 0 }));
    used.requests++;
    used.ungoverned += Number(ungoverned);
    for (const call of calls) if (call.kind !== 'unrecorded') countCall(tools, call);
  }
  const agents = [...seen].map(([agent, { routes, tools }]) => ({
    agent,
    routes: [...routes.values()].sort((a, b) => Number(a.judged) - Number(b.judged) || b.requests - a.requests),
    tools: [...tools.values()].sort((a, b) => Number(!a.toolMap) - Number(!b.toolMap) || b.calls - a.calls),
  }));
  return { requests, truncated, agents: agents.sort((a, b) => (a.agent ?? '').localeCompare(b.agent ?? '')) };
}

/** Calls come newest first. */
function countCall(tools: Tally<ToolCoverage>, call: CallRecord): void {
  const { name, kind } = call;
  const tool = entryOf(tools, name, () => {
    return { tool: name, calls: 0, judgedAs: [], unjudged: 0, toolMap: kind ? null : toolMapLine(call) };
  });
  tool.calls++;
  if (!kind) tool.unjudged++;
  else if (!tool.judgedAs.includes(kind)) tool.judgedAs = [...tool.judgedAs, kind].sort();
}

/** A model chooses the names, and they must stay names when the line is pasted into YAML. */
function toolMapLine({ name, argument = 'ARGUMENT' }: CallRecord): string {
  const scalar = (text: string): string =>
    /^(?!(?:true|false|null)$)[a-z_][\w.-]*$/i.test(text) ? text : JSON.stringify(text);
  return `${scalar(name)}: {kind: shell, argument: ${scalar(argument)}}`;
}

function entryOf<Key, Value>(map: Map<Key, Value>, key: Key, create: () => NoInfer<Value>): Value {
  const value = map.get(key) ?? create();
  map.set(key, value);
  return value;
}
