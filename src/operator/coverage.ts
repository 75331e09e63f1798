import { clientNamed, type Settings } from '../config/settings.ts';
import { mappingOf } from '../guard/actions/recognise.ts';
import { ownName } from '../guard/actions/words.ts';
import type { ToolMapping } from '../guard/types.ts';
import { requestsWithAgents } from '../store/sql/read-history.ts';
import type { Store } from '../store/store.ts';
import type { CallRecord } from '../store/types.ts';

// What `uhaa coverage --json` and the API give. These shapes are public.

export interface RouteCoverage {
  /** A dialect's name, or the method and path of a route that no dialect reads. */
  readonly route: string;
  readonly judged: boolean;
  readonly requests: number;
  readonly ungoverned: number;
}

export interface ToolCoverage {
  readonly tool: string;
  readonly calls: number;
  /** The kinds of action that the guard read its calls as, such as `shell` or `read`. */
  readonly judgedAs: readonly string[];
  /** How many of its calls the guard did not recognise, and so did not judge. */
  readonly unjudged: number;
  /** `mapped`: `policy.tool_map` says how to read it. `harmless`: it only lists names, plans or talks to the user. */
  readonly state: 'judged' | 'mapped' | 'harmless' | 'gap';
  /** The names of the text arguments that it was called with, unless the guard knows it by itself. */
  readonly arguments: readonly string[];
  /** Its entry in `policy.tool_map`. It is still a gap if no call had that argument. */
  readonly mapping: ToolMapping | null;
  /** For a gap, a line for `policy.tool_map` in which a person must fill in KIND and ARGUMENT. */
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

/**
 * Matches a tool's whole name, in lower case and without `_` or `-`. A part is not enough: `list_and_delete` is not
 * harmless.
 */
const HARMLESS = new RegExp(
  `^(?:${[
    'glob|ls|list(?:dir|directory|files)|findfiles?|toolsearch',
    'todo(?:read|write|list)?|(?:read|write|update|manage)todo(?:s|list)?|task(?:create|get|list|update)',
    '(?:update)?plan|(?:enter|exit)planmode|think|sequentialthinking',
    'question|clarify|ask(?:user|userquestion|followupquestion)|requestuserinput|attemptcompletion|finalanswer|finish',
  ].join('|')})$`,
);
const ARGUMENTS_LISTED = 16;

type Tally<Row> = Map<string, { -readonly [Key in keyof Row]: Row[Key] }>;

/** Which routes and tools each agent has used since a time, and which of them were judged. */
export async function coverageReport(
  store: Store,
  settings: Settings,
  since: number,
  mostRequests: number,
): Promise<CoverageReport> {
  const seen = new Map<string | null, { routes: Tally<RouteCoverage>; tools: Tally<ToolCoverage> }>();
  let requests = 0;
  let truncated = false;
  for await (const { agent, client, dialect, route, ungoverned, calls } of requestsWithAgents(store, since)) {
    truncated = requests === mostRequests;
    if (truncated) break;
    requests++;
    const { routes, tools } = entryOf(seen, agent, () => ({ routes: new Map(), tools: new Map() }));
    const name = route ?? dialect;
    const used = entryOf(routes, name, () => ({ route: name, judged: route === null, requests: 0, ungoverned: 0 }));
    used.requests++;
    used.ungoverned += Number(ungoverned);
    const { toolMap } = clientNamed(settings, client).policy;
    for (const call of calls) if (call.kind !== 'unrecorded') countCall(tools, call, mappingOf(call.name, toolMap));
  }
  const agents = [...seen].map(([agent, { routes, tools }]) => ({
    agent,
    routes: [...routes.values()].sort((a, b) => Number(a.judged) - Number(b.judged) || b.requests - a.requests),
    tools: [...tools.values()].sort((a, b) => Number(!a.toolMap) - Number(!b.toolMap) || b.calls - a.calls),
  }));
  return { requests, truncated, agents: agents.sort((a, b) => (a.agent ?? '').localeCompare(b.agent ?? '')) };
}

/** Calls come newest first, and the newest decides the tool's state. */
function countCall(tools: Tally<ToolCoverage>, call: CallRecord, mapping: ToolMapping | undefined): void {
  const { name, kind } = call;
  const tool = entryOf(tools, name, () => {
    const state = stateOf(call, mapping);
    const toolMap = state === 'gap' ? `${yamlKey(name)}: {kind: KIND, argument: ARGUMENT}` : null;
    return { tool: name, calls: 0, judgedAs: [], unjudged: 0, state, arguments: [], mapping: mapping ?? null, toolMap };
  });
  tool.calls++;
  if (call.arguments) tool.arguments = [...new Set([...tool.arguments, ...call.arguments])].slice(0, ARGUMENTS_LISTED);
  if (!kind) tool.unjudged++;
  else if (!tool.judgedAs.includes(kind)) tool.judgedAs = [...tool.judgedAs, kind].sort();
}

function stateOf(
  { name, kind, arguments: texts }: CallRecord,
  mapping: ToolMapping | undefined,
): ToolCoverage['state'] {
  if (mapping) return kind || texts?.includes(mapping.argument) ? 'mapped' : 'gap';
  if (kind) return 'judged';
  return HARMLESS.test(ownName(name).toLowerCase().replace(/[_-]/g, '')) ? 'harmless' : 'gap';
}

/** A model chooses the name, and it must stay a name when the line is pasted into YAML. */
function yamlKey(name: string): string {
  return /^(?!(?:true|false|null)$)[a-z_][\w.-]*$/i.test(name) ? name : JSON.stringify(name);
}

function entryOf<Key, Value>(map: Map<Key, Value>, key: Key, create: () => NoInfer<Value>): Value {
  const value = map.get(key) ?? create();
  map.set(key, value);
  return value;
}
