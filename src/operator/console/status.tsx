import type { VNode } from 'preact';
import { withFullStop } from '../../base/text.ts';
import { capitalise } from '../decision-words.ts';
import type { StatusReport } from '../reports.ts';
import { blockInWords } from '../standing.ts';
import { Dot, Fact, Name, Sentence } from './parts.tsx';
import { formatNumber } from './words.ts';

const BLOCKS_SHOWN = 3;

export function Status({ status }: { readonly status: StatusReport }): VNode {
  const { mode, policy, governance, upstreams, ungoverned } = status;
  const reachable = upstreams.filter(({ state }) => state === 'ok').length;
  return (
    <>
      <dl class="card facts">
        <Fact label="Mode">
          <dd class="figure">{mode === 'enforce' ? 'Enforcing' : 'Observing'}</dd>
          <dd>{mode === 'enforce' ? 'Requests that break a rule are refused' : 'Rules are recorded, not applied'}</dd>
        </Fact>
        <Fact label="UNITARES">
          <Unitares governance={governance} />
        </Fact>
        <Fact label={upstreams.length > 1 ? 'Upstreams' : 'Upstream'}>
          <dd class="figure">
            <Dot tone={reachable === upstreams.length ? 'good' : 'bad'}>
              {upstreams.length > 1
                ? `${reachable} of ${upstreams.length} up`
                : reachable
                  ? 'Reachable'
                  : 'Unreachable'}
            </Dot>
          </dd>
          <dd>{upstreams.map(({ name, url }) => (upstreams.length > 1 ? name : url)).join(', ')}</dd>
        </Fact>
        <Fact label="Ungoverned">
          <dd class={ungoverned > 0 ? 'figure warn' : 'figure'}>{formatNumber(ungoverned)}</dd>
          <dd>Passed unchecked since the last start</dd>
        </Fact>
        <div class="fact policy">
          <dt>Policy: {policy.preset}</dt>
          <dd>{policy.rules.join(' · ') || 'No rules'}</dd>
        </div>
      </dl>
      {status.overridden.length > 0 && (
        <p class="notice info">
          <Sentence text={status.overridden.join(' ')} />
        </p>
      )}
      {troublesIn(status).map(([subject, detail]) => (
        <p key={subject} class="notice warn urgent">
          <strong>{subject}</strong> <Sentence text={detail} />
        </p>
      ))}
    </>
  );
}

function Unitares({ governance }: Pick<StatusReport, 'governance'>): VNode {
  if (governance.state === 'off') {
    return (
      <>
        <dd class="figure quiet">Off</dd>
        <dd>
          Set <code>UNITARES_MCP_URL</code> to report there
        </dd>
      </>
    );
  }
  const { state, verdict, identity } = governance;
  const isBad = state === 'blocked' || state === 'unavailable';
  return (
    <>
      <dd class="figure">
        <Dot tone={isBad ? 'bad' : verdict === 'guide' ? 'warn' : verdict ? 'good' : 'quiet'}>
          {capitalise(isBad ? state : (verdict ?? 'no verdict yet'))}
        </Dot>
      </dd>
      <dd class={identity ? 'id' : ''}>{identity ? <Name text={identity} /> : 'It has no identity yet'}</dd>
    </>
  );
}

function troublesIn({
  governance,
  upstreams,
  ledger,
  configuration,
}: StatusReport): [subject: string, detail: string][] {
  const blocks = (governance.state === 'off' ? undefined : governance.blocks) ?? [];
  const all: [string, string | null][] = [
    ['UNITARES:', governance.state === 'off' || blocks.length > 0 ? null : governance.detail],
    ...blocks
      .slice(0, BLOCKS_SHOWN)
      .map((block): [string, string] => [
        block.session ? `Session ${block.session}:` : 'This proxy:',
        blockInWords(block),
      ]),
    ...upstreams.map(({ url, detail }): [string, string | null] => [
      `${url} is unreachable:`,
      detail && `${withFullStop(detail)} Start the model server, or correct \`upstream\`. \`uhaa check\` tests it.`,
    ]),
    ['The ledger:', ledger.detail],
    ['The configuration file was not applied:', configuration.detail],
  ];
  return all.filter((trouble): trouble is [string, string] => trouble[1] !== null);
}
