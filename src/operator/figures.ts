import type { TrafficTotals } from '../store/sql/totals.ts';
import type { RequestRecord, SessionRecord } from '../store/types.ts';
import type { RouteCoverage, ToolCoverage } from './coverage.ts';
import type { KeyView } from './keys.ts';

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

export function formatToolCoverage({ judgedAs, unjudged }: ToolCoverage): string {
  if (judgedAs.length === 0) return 'not judged';
  return `judged as ${judgedAs.join(', ')}${unjudged > 0 ? `; ${unjudged} not judged` : ''}`;
}

/** Rounded to one unit, for a table. */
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
  const dollars = cap.usd === undefined ? cost : `${cost} of ${formatUsd(cap.usd).replace(/\.00$/, '')}`;
  return cap.tokens === undefined
    ? dollars
    : `${dollars}, ${formatCompact(tokens)} of ${formatCompact(cap.tokens)} tokens`;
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
