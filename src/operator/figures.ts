import type { Caps } from '../config/settings.ts';
import { TOOL_KINDS } from '../guard/types.ts';
import type { TrafficTotals } from '../store/sql/totals.ts';
import type { RequestRecord, SessionRecord } from '../store/types.ts';
import type { RouteCoverage, ToolCoverage } from './coverage.ts';
import type { KeyView } from './key-list.ts';

// Figures as a person reads them. `~` marks an estimate, and `+` a cost that leaves out unpriced requests.

type Totals = SessionRecord['totals'];

export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

/** At most five characters: 950, 12.3k, 456k, 1.2M. */
export function formatCompact(count: number): string {
  let scaled = count;
  for (const unit of ['', 'k', 'M', 'G']) {
    if (scaled < 999.5) return `${Number(scaled.toFixed(scaled < 99.95 ? 1 : 0))}${unit}`;
    scaled /= 1000;
  }
  return `${Math.round(scaled)}T`;
}

export function formatTokenCount(count: number, isEstimate: boolean): string {
  return `${isEstimate ? '~' : ''}${formatCompact(count)}`;
}

export function formatTokens({ inputTokens, outputTokens, estimated }: Totals): string {
  return formatTokenCount(inputTokens + outputTokens, estimated > 0);
}

export function formatUsd(usd: number): string {
  if (usd === 0) return '$0';
  if (usd < 0.0001) return '<$0.0001';
  return `$${usd.toFixed(usd < 0.1 ? 4 : 2)}`;
}

export function formatCost({ usd, unpriced, estimated }: Pick<Totals, 'usd' | 'unpriced' | 'estimated'>): string {
  if (usd === 0) return unpriced > 0 ? 'unpriced' : formatUsd(0);
  return `${estimated > 0 ? '~' : ''}${formatUsd(usd)}${unpriced > 0 ? '+' : ''}`;
}

/** Formats a column of costs with the same number of decimals: four if a cent would hide one of them, and else two. */
export function costFormatFor(rows: readonly Pick<Totals, 'usd'>[]): typeof formatCost {
  const decimals = rows.some(({ usd }) => usd > 0 && usd < 0.01) ? 4 : 2;
  return ({ usd, unpriced, estimated }) => {
    if (usd === 0 && unpriced > 0) return 'unpriced';
    const figure = usd > 0 && usd < 0.0001 ? '<$0.0001' : `$${usd.toFixed(decimals)}`;
    return `${estimated > 0 && usd > 0 ? '~' : ''}${figure}${unpriced > 0 ? '+' : ''}`;
  };
}

export function formatRequestCost({ usd, usage }: Pick<RequestRecord, 'usd' | 'usage'>): string {
  return formatCost({ usd: usd ?? 0, unpriced: usd === null ? 1 : 0, estimated: Number(usage.estimated) });
}

/** Such as `12 requests, 45.2k tokens, $0.31`. */
export function formatTotals(totals: Totals): string {
  return `${formatCount(totals.requests, 'request')}, ${formatTokens(totals)} tokens, ${formatCost(totals)}`;
}

export function formatRouteCoverage({ judged, ungoverned }: RouteCoverage): string {
  return `${judged ? 'judged' : 'not read'}${ungoverned > 0 ? `, ${ungoverned} ungoverned` : ''}`;
}

export function formatToolCoverage({ state, judgedAs, unjudged, mapping, arguments: texts }: ToolCoverage): string {
  if (state === 'harmless') return 'runs no command and changes no file';
  if (state === 'judged') return `judged as ${judgedAs.join(', ')}${unjudged > 0 ? `; ${unjudged} not judged` : ''}`;
  if (state === 'mapped' && mapping) {
    const unread = texts.filter((name) => name !== mapping.argument);
    return `tool_map reads ${mapping.argument} as ${mapping.kind}${unread.length > 0 ? `; not read: ${unread.join(', ')}` : ''}`;
  }
  const missed = mapping ? `, since its last call had no ${mapping.argument}` : '';
  return `not judged${missed}${texts.length > 0 ? `; its arguments: ${texts.join(', ')}` : ''}`;
}

export const UNREAD_ROUTE_ADVICE =
  'To have a route read, point its agent at the Chat Completions, Responses, Messages, Gemini or Ollama API. To refuse such requests, set `policy.on_error: closed`.';

export const TOOL_GAP_ADVICE = `If a tool that is not judged runs commands or touches files, add its line to \`policy.tool_map\`. Replace KIND with one of ${TOOL_KINDS.join(', ')}, and ARGUMENT with the argument that holds the command, code or path.`;

/** Formats a duration in a single unit, such as `45s` or `3h`. */
export function formatElapsed(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

/** Such as `$1.20 of $10`, or only the spend where there is no cap. */
export function formatSpend({ tokens, usd, isEstimate }: KeyView['spent']['daily'], cap: KeyView['daily']): string {
  const cost = formatCost({ usd, unpriced: 0, estimated: Number(isEstimate) });
  const dollars = cap.usd === undefined ? cost : `${cost} of ${formatCap(cap.usd)}`;
  return cap.tokens === undefined
    ? dollars
    : `${dollars}, ${formatCompact(tokens)} of ${formatCompact(cap.tokens)} tokens`;
}

/** Such as `$2 a day, 5M tokens a month`. Empty if there is no cap. */
export function formatCaps(caps: Caps): string {
  const inPeriod = ({ usd, tokens }: Caps['daily'], period: string): (string | false)[] => [
    usd !== undefined && `${formatCap(usd)} a ${period}`,
    tokens !== undefined && `${formatCompact(tokens)} tokens a ${period}`,
  ];
  return [...inPeriod(caps.daily, 'day'), ...inPeriod(caps.monthly, 'month')].filter(Boolean).join(', ');
}

function formatCap(usd: number): string {
  return formatUsd(usd).replace(/\.00$/, '');
}

export function sumOf(buckets: readonly TrafficTotals[]): TrafficTotals {
  const sum = (field: keyof TrafficTotals): number => buckets.reduce((total, bucket) => total + bucket[field], 0);
  return {
    requests: sum('requests'),
    inputTokens: sum('inputTokens'),
    outputTokens: sum('outputTokens'),
    usd: sum('usd'),
    unpriced: sum('unpriced'),
    estimated: sum('estimated'),
    refused: sum('refused'),
    ungoverned: sum('ungoverned'),
  };
}
