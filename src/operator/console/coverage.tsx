import type { VNode } from 'preact';
import type { AgentCoverage, CoverageReport } from '../coverage.ts';
import {
  formatCount,
  formatRouteCoverage,
  formatToolCoverage,
  TOOL_GAP_ADVICE,
  UNREAD_ROUTE_ADVICE,
} from '../figures.ts';
import { NoSessions } from './fleet.tsx';
import { Dot, Name, Problem, Sentence } from './parts.tsx';
import { usePoll } from './poll.ts';
import { formatNumber } from './words.ts';

/** A mapped tool is not green, because only the person who mapped it knows whether that argument is the right one. */
const TONES = { judged: 'good', mapped: 'info', harmless: 'quiet', gap: 'warn' } as const;

export function Coverage(): VNode {
  const { report, error } = usePoll<CoverageReport>('coverage');
  return (
    <>
      <section>
        <header class="heading toolbar">
          <h1>Coverage</h1>
        </header>
        <Problem error={error} />
        {report?.requests === 0 && <NoSessions />}
        {report && report.requests > 0 && (
          <p class="quiet">
            From {report.truncated ? 'the newest' : "the last week's"} {formatCount(report.requests, 'request')}.{' '}
            {report.agents.some(({ tools }) => tools.some(({ toolMap }) => toolMap)) && (
              <Sentence text={TOOL_GAP_ADVICE} />
            )}
          </p>
        )}
      </section>
      {report?.agents.map((coverage) => (
        <Agent key={coverage.agent} coverage={coverage} />
      ))}
    </>
  );
}

function Agent({ coverage: { agent, routes, tools } }: { readonly coverage: AgentCoverage }): VNode {
  return (
    <section>
      <header class="heading">
        <h2>
          <Name text={agent ?? 'Unnamed'} />
        </h2>
      </header>
      <div class="card">
        <table class="coverage">
          <thead>
            <tr>
              <th>Route or tool</th>
              <th class="number">Seen</th>
              <th>Coverage</th>
            </tr>
          </thead>
          <tbody>
            {routes.map((route) => (
              <tr key={route.route}>
                <td>
                  <span class="quiet">Route</span> <Name text={route.route} />
                </td>
                <td class="number">{formatNumber(route.requests)}</td>
                <td>
                  <Dot tone={route.judged ? 'good' : 'warn'}>{formatRouteCoverage(route)}</Dot>
                  {!route.judged && (
                    <p class="quiet">
                      <Sentence text={UNREAD_ROUTE_ADVICE} />
                    </p>
                  )}
                </td>
              </tr>
            ))}
            {tools.map((tool) => (
              <tr key={tool.tool}>
                <td>
                  <span class="quiet">Tool</span> <Name text={tool.tool} />
                </td>
                <td class="number">{formatNumber(tool.calls)}</td>
                <td>
                  <Dot tone={TONES[tool.state]}>{formatToolCoverage(tool)}</Dot>
                  {tool.toolMap && (
                    <p>
                      <code>
                        <Name text={tool.toolMap} />
                      </code>
                    </p>
                  )}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </section>
  );
}
