import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { costFormatFor } from '../figures.ts';
import type { FleetReport, FleetRow, Show } from '../reports.ts';
import { agentBeside, titleOf } from '../standing.ts';
import { baseUrl } from './client.ts';
import { allowancesOf, BudgetBar, Empty, Name, Problem, StateBadges, Tabs, tokensOf } from './parts.tsx';
import { usePoll } from './poll.ts';
import { hrefOf, replaceRoute, sessionHref, useScrollMemory } from './route.ts';
import { formatAgo, formatMoment, formatNumber } from './words.ts';

const PAGE_ROWS = 50;
const TYPING_PAUSE_MS = 150;
const DEEPEST_INDENT = 5;
const SHOWS: readonly (readonly [Show, string])[] = [
  ['all', 'All'],
  ['flagged', 'In trouble'],
  ['unflagged', 'The rest'],
];

export function Fleet({ query }: { readonly query: URLSearchParams }): VNode {
  const search = query.get('search') ?? '';
  const show = SHOWS.find(([each]) => each === query.get('show'))?.[0] ?? 'all';
  const offset = Math.max(0, Number.parseInt(query.get('offset') ?? '', 10) || 0);
  const wanted = new URLSearchParams({ search, show, limit: `${PAGE_ROWS}`, offset: `${offset}` });
  const { report, path, error } = usePoll<FleetReport>(`sessions?${wanted}`);
  const href = (changes: object): string => hrefOf('/fleet', { search, show, ...changes });
  const tabs = SHOWS.map(([each, text]) => ({ text, href: href({ show: each }), isCurrent: each === show }));

  useScrollMemory(offset, report !== undefined);

  return (
    <section>
      <header class="heading toolbar">
        <h1>Fleet</h1>
        <Search
          text={search}
          isShown={path === `sessions?${wanted}`}
          onSearch={(text) => replaceRoute(href({ search: text }))}
        />
        <Tabs label="Which sessions" tabs={tabs} />
      </header>
      <Problem error={error} />
      {report && report.sessions.length > 0 && <SessionTable rows={report.sessions} />}
      {report?.sessions.length === 0 &&
        (search || offset > 0 || show === 'unflagged' ? (
          <Empty title="No session matches">
            Search looks at the start of an id, and at names, folders, agents, clients, people, models and states.
          </Empty>
        ) : show === 'flagged' ? (
          <Empty title="Nothing is in trouble">
            A session is listed here if it was stopped or would have been, has a flagged call, or all of its requests
            failed.
          </Empty>
        ) : (
          <NoSessions />
        ))}
      <nav class="pager" aria-label="More sessions">
        {offset > 0 && <a href={href({ offset: Math.max(0, offset - PAGE_ROWS) })}>← Previous</a>}
        {report?.more && <a href={href({ offset: offset + PAGE_ROWS })}>Next →</a>}
      </nav>
    </section>
  );
}

/** `isShown` says that the rows below are those that `text` finds. */
function Search(props: {
  readonly text: string;
  readonly isShown: boolean;
  readonly onSearch: (text: string) => void;
}): VNode {
  const { text, isShown, onSearch } = props;
  const [pressed, setPressed] = useState<string>();
  const input = useRef<HTMLInputElement>(null);
  const [typed, setTyped] = useState(text);
  const searched = useRef(text);

  // The field follows a link that changes the search. It ignores a change that came from its own typing.
  useEffect(() => {
    if (text !== searched.current) setTyped(text);
    searched.current = text;
  }, [text]);
  useEffect(() => {
    if (typed === searched.current) return undefined;
    const timer = setTimeout(() => {
      searched.current = typed;
      onSearch(typed);
    }, TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed, onSearch]);
  const leaveForRows = (event: KeyboardEvent): void => {
    if (event.key !== 'ArrowDown' && event.key !== 'Enter') return;
    event.preventDefault();
    setPressed(event.key);
  };
  // Enter and the down arrow act only once the rows for the typed text have loaded.
  useEffect(() => {
    if (!pressed || !isShown || typed !== text) return;
    const first = document.querySelector<HTMLElement>('.sessions .who a');
    if (pressed === 'Enter') first?.click();
    else first?.focus();
    setPressed(undefined);
  }, [pressed, isShown, typed, text]);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== '/' || event.target === input.current) return;
      event.preventDefault();
      input.current?.select();
    };
    addEventListener('keydown', focusOnSlash);
    return () => removeEventListener('keydown', focusOnSlash);
  }, []);

  return (
    <span class="search">
      <input
        ref={input}
        type="search"
        aria-label="Search sessions"
        placeholder="Search by name, id, model or state"
        maxLength={200}
        value={typed}
        onInput={(event) => setTyped(event.currentTarget.value)}
        onKeyDown={leaveForRows}
      />
      {typed === '' && <kbd>/</kbd>}
    </span>
  );
}

export function NoSessions(): VNode {
  const base = baseUrl();
  return (
    <Empty title="No agent has called yet">
      Give an OpenAI client the base URL <code>{base}/v1</code>, or an Anthropic or Ollama client <code>{base}</code>.
      Its session appears here with its first request. To watch scripted agents, run <code>uhaa demo --keep</code>.
    </Empty>
  );
}

export function SessionTable({ rows }: { readonly rows: readonly FleetRow[] }): VNode {
  const formatCost = costFormatFor(rows.map(({ usd }) => ({ usd: usd ?? 0 })));
  return (
    <div class="card">
      <table class="sessions">
        <thead>
          <tr>
            <th class="who">Session</th>
            <th class="state">State</th>
            <th class="model">Model</th>
            <th class="number">Requests</th>
            <th class="number">Tokens</th>
            <th class="number cost">Cost</th>
            <th class="allowance">Budget</th>
            <th class="number seen">Last seen</th>
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <SessionRow key={row.id} row={row} cost={formatCost({ ...row, usd: row.usd ?? 0 })} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

function SessionRow({ row, cost }: { readonly row: FleetRow; readonly cost: string }): VNode {
  const [allowance] = allowancesOf(row);
  const labels = [row.client, agentBeside(row)].filter(Boolean).join(' · ');
  return (
    <tr>
      <td class="who">
        <a
          href={sessionHref(row.id)}
          class={row.depth > 0 ? 'child' : ''}
          style={{ '--depth': Math.min(row.depth, DEEPEST_INDENT) }}
          onKeyDown={moveBetweenRows}
        >
          <strong>
            <Name text={titleOf(row)} />
          </strong>
          <small>
            <span class="id">{row.id}</span> <Name text={labels} />
          </small>
        </a>
      </td>
      <td class="state">
        <StateBadges session={row} />
      </td>
      <td class="model">
        <Name text={row.model} />
      </td>
      <td class="number">{formatNumber(row.requests)}</td>
      <td class="number">{tokensOf(row)}</td>
      <td class="number cost">{cost}</td>
      <td class="allowance">{allowance ? <BudgetBar allowance={allowance} /> : <span class="quiet">No cap</span>}</td>
      <td class="number seen" title={formatMoment(row.lastSeenAt)}>
        {formatAgo(row.lastSeenAt)}
      </td>
    </tr>
  );
}

function moveBetweenRows(event: KeyboardEvent): void {
  if (event.key !== 'ArrowDown' && event.key !== 'ArrowUp') return;
  const row = document.activeElement?.closest('tr');
  const next = event.key === 'ArrowDown' ? row?.nextElementSibling : row?.previousElementSibling;
  if (next) event.preventDefault();
  const above = event.key === 'ArrowUp' ? document.querySelector<HTMLElement>('.search input') : null;
  (next?.querySelector('a') ?? above)?.focus();
}
