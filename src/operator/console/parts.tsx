import type { ComponentChildren, VNode } from 'preact';
import { printable } from '../../base/text.ts';
import { capitalise, ruleLabel, type Tone } from '../decision-words.ts';
import { formatCompact, formatCost, formatElapsed, formatTokenCount, formatUsd } from '../figures.ts';
import type { FleetRow } from '../reports.ts';
import { guardsOff, troubleOf } from '../standing.ts';
import type { SessionView } from '../views.ts';
import type { ApiError } from './client.ts';
import type { Press } from './presses.ts';

interface Children {
  readonly children: ComponentChildren;
}

export interface Allowance {
  readonly name: string;
  readonly share: number;
  readonly text: string;
}

/** Shows text from a client or a model. It is isolated, so right-to-left text cannot reorder what is around it. */
export function Name({ text }: { readonly text: string }): VNode {
  const safe = printable(text, 1000);
  return <bdi title={safe.length > 24 ? safe : undefined}>{safe}</bdi>;
}

/** A sentence from the proxy, with its `commands` set as code. */
export function Sentence({ text }: { readonly text: string }): VNode {
  const parts = printable(text, 2000).split(/`([^`]+)`/);
  return <>{parts.map((part, index) => (index % 2 === 1 ? <code>{part}</code> : part))}</>;
}

export function Badge({ tone, children }: Children & { readonly tone: Tone }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Dot({ tone, children }: Children & { readonly tone: Tone }): VNode {
  return <span class={`dot ${tone}`}>{children}</span>;
}

export function StateBadges({ session }: { readonly session: Omit<FleetRow, 'depth'> }): VNode {
  const lifted = guardsOff([...session.grants, ...session.inheritedGrants]);
  return (
    <span class="badges">
      <StateBadge session={session} />
      {lifted && !session.stop && <Badge tone="info">{capitalise(lifted)}</Badge>}
    </span>
  );
}

const STATE_TONES: Partial<Record<FleetRow['state'], Tone>> = { active: 'good', idle: 'quiet', finished: 'quiet' };

function StateBadge({ session }: { readonly session: Omit<FleetRow, 'depth'> }): VNode {
  const { stop, wouldStop, state, heldBy } = session;
  if (stop)
    return <Badge tone="bad">{stop.code === 'manual_kill' ? 'Killed' : `Stopped · ${ruleLabel(stop.code)}`}</Badge>;
  if (session.block) return <Badge tone="bad">Blocked by UNITARES</Badge>;
  if (heldBy) return <Badge tone="bad">Held by its parent</Badge>;
  if (session.isWaiting) return <Badge tone="warn">Waiting for approval</Badge>;
  const [first] = wouldStop;
  const trouble = troubleOf(session, session.requests);
  const dot = <Dot tone={STATE_TONES[state] ?? 'warn'}>{capitalise(state)}</Dot>;
  if (!first && !trouble) return dot;
  return (
    <>
      {state !== 'active' && state !== 'idle' && dot}
      {first && <Badge tone="warn">Would stop · {ruleLabel(first)}</Badge>}
      {trouble && <Badge tone="warn">{capitalise(trouble)}</Badge>}
    </>
  );
}

/** Shows the confirmation or the error after a button was pressed. */
export function PressResult(props: {
  readonly press: Press | undefined;
  readonly otherwise: string;
  readonly onDismiss: () => void;
}): VNode {
  const { press, otherwise, onDismiss } = props;
  if (press?.state !== 'failed') {
    return (
      <span role="status" class={press?.state === 'done' ? 'result good' : 'result quiet'}>
        {press?.text ?? otherwise}
      </span>
    );
  }
  return (
    <span role="alert" class="result bad">
      <Sentence text={press.text} />{' '}
      <button type="button" class="plain" onClick={onDismiss}>
        Dismiss
      </button>
    </span>
  );
}

export function Panel(
  props: Children & { readonly title: string; readonly aside?: ComponentChildren; readonly isUrgent?: boolean },
): VNode {
  return (
    <section aria-label={props.title} class={props.isUrgent ? 'urgent' : ''}>
      <header class="heading">
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Fact({ label, children }: Children & { readonly label: string }): VNode {
  return (
    <div class="fact">
      <dt>{label}</dt>
      {children}
    </div>
  );
}

export function Empty({ title, children }: Children & { readonly title: string }): VNode {
  return (
    <div class="card empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function Alert({ text }: { readonly text: string }): VNode {
  return (
    <p class="notice bad" role="alert">
      <Sentence text={text} />
    </p>
  );
}

/** Shows an error, unless the proxy is not answering. That has its own notice above every page. */
export function Problem({ error }: { readonly error: ApiError | undefined }): VNode | null {
  return error && !error.isGone ? <Alert text={error.message} /> : null;
}

export function Tabs(props: {
  readonly label: string;
  readonly tabs: readonly { readonly href: string; readonly isCurrent: boolean; readonly text: ComponentChildren }[];
}): VNode {
  return (
    <nav class="tabs" aria-label={props.label}>
      {props.tabs.map(({ href, isCurrent, text }) => (
        <a key={href} href={href} aria-current={isCurrent}>
          {text}
        </a>
      ))}
    </nav>
  );
}

export function BudgetBar({ allowance: { name, share, text } }: { readonly allowance: Allowance }): VNode {
  const tone = share >= 1 ? 'bad' : share >= 0.8 ? 'warn' : 'info';
  return (
    <span class={`budget ${tone}`}>
      <progress value={Math.min(share, 1)} aria-label={`${name} used`} />
      <span>{text}</span>
    </span>
  );
}

/** The session's caps, the most used first. */
export function allowancesOf({ budget, spent, activeMs }: SessionView): Allowance[] {
  const dollars = (usd: number): string => formatUsd(usd).replace(/\.00$/, '');
  const caps: [name: string, used: number, cap: number | undefined, format: (amount: number) => string][] = [
    ['Money', spent.usd, budget.usd, dollars],
    ['Tokens', spent.tokens, budget.tokens, formatCompact],
    ['Time', activeMs, budget.timeMs, formatElapsed],
  ];
  return caps
    .flatMap(([name, used, cap, format]) =>
      cap === undefined ? [] : { name, share: cap > 0 ? used / cap : 1, text: `${format(used)} of ${format(cap)}` },
    )
    .sort((a, b) => b.share - a.share);
}

export function tokensOf({ tokens, estimated }: SessionView): string {
  return formatTokenCount(tokens.input + tokens.output, estimated > 0);
}

export function costOf(session: SessionView): string {
  return formatCost({ ...session, usd: session.usd ?? 0 });
}
