import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { PRESET_NAMES } from '../../policy/policy.ts';
import { formatSpend } from '../figures.ts';
import type { KeyView } from '../key-list.ts';
import type { NewKey } from '../keys.ts';
import type { StatusReport } from '../reports.ts';
import { call } from './client.ts';
import { OrderDialog, useDialog } from './dialog.tsx';
import { HaltDialog } from './halts.tsx';
import { Badge, Empty, Name, Problem, Sentence } from './parts.tsx';
import { usePoll } from './poll.ts';

type Open = { readonly order: 'add' } | { readonly order: 'revoke' | 'stop'; readonly name: string };

const CAPS = [
  ['daily.usd', 'Dollars a day'],
  ['monthly.usd', 'Dollars a month'],
  ['daily.tokens', 'Tokens a day'],
  ['monthly.tokens', 'Tokens a month'],
] as const;

export function Keys({
  status,
  onOrder,
}: {
  readonly status: StatusReport | undefined;
  readonly onOrder: () => void;
}): VNode {
  const { report: keys, error, refresh } = usePoll<KeyView[]>('keys');
  const [open, setOpen, onClose] = useDialog<Open>(() => {
    refresh();
    onOrder();
  });
  const [made, setMade] = useState<NewKey>();
  const add = async (form: FormData): Promise<void> => {
    const caps = (period: string): object => ({ usd: form.get(`${period}.usd`), tokens: form.get(`${period}.tokens`) });
    const terms = {
      name: form.get('name'),
      policy: form.get('policy'),
      daily: caps('daily'),
      monthly: caps('monthly'),
    };
    setMade(await call<NewKey>('POST', 'keys', terms));
  };
  return (
    <section class="keys">
      <header class="heading toolbar">
        <h1>Keys</h1>
        <button type="button" class="primary" onClick={() => setOpen({ order: 'add' })}>
          Add key
        </button>
      </header>
      <Problem error={error} />
      {made && (
        <p class="notice good" role="status">
          <strong>
            <Name text={made.name} />
            's key, which is not shown again:
          </strong>{' '}
          <code class="secret">{made.key}</code>{' '}
          {made.turnedKeysOn && 'Keys are now on: a request without one gets 401.'}
        </p>
      )}
      {keys?.length === 0 && (
        <Empty title={status?.keysRequired ? 'No key is left' : 'Keys are off'}>
          <Sentence
            text={
              status?.keysRequired
                ? 'Every request gets 401. Add a key, or run `uhaa keys off`.'
                : 'Anyone who can reach the proxy may use it.'
            }
          />
        </Empty>
      )}
      {keys && keys.length > 0 && (
        <ul class="card">
          {keys.map((key) => (
            <KeyRow key={`${key.source} ${key.name}`} view={key} onOpen={setOpen} />
          ))}
        </ul>
      )}
      {open?.order === 'add' && (
        <OrderDialog title="Add a key" action="Add" send={add} onClose={onClose}>
          <p>
            {status?.keysRequired
              ? 'Its caps and policy refuse only in enforce mode.'
              : 'The first key turns keys on: every request without one then gets 401.'}
          </p>
          <label class="field">
            Name
            <input name="name" required maxLength={64} autocomplete="off" />
          </label>
          <label class="field">
            Policy
            <select name="policy">
              <option value="">The proxy's</option>
              {PRESET_NAMES.map((preset) => (
                <option key={preset}>{preset}</option>
              ))}
            </select>
          </label>
          <div class="caps">
            {CAPS.map(([name, label]) => (
              <label key={name} class="field">
                {label}
                <input name={name} placeholder="No cap" autocomplete="off" />
              </label>
            ))}
          </div>
        </OrderDialog>
      )}
      {open?.order === 'revoke' && (
        <OrderDialog
          title={`Revoke ${open.name}'s key`}
          action="Revoke"
          isDestructive
          send={() => call('DELETE', `keys/${encodeURIComponent(open.name)}`)}
          onClose={onClose}
        >
          <p>It stops working within a second, for good. Its usage is kept.</p>
        </OrderDialog>
      )}
      {open?.order === 'stop' && <HaltDialog client={open.name} onClose={onClose} />}
    </section>
  );
}

function KeyRow({ view, onOpen }: { readonly view: KeyView; readonly onOpen: (open: Open) => void }): VNode {
  const { name, source, policy, spent, daily, monthly, stopped } = view;
  return (
    <li>
      <span>
        <strong>
          <Name text={name} />
        </strong>{' '}
        {stopped && <Badge tone="bad">Stopped</Badge>}
        <small>
          {policy ?? "The proxy's policy"}
          {source === 'file' && ' · listed in the file'}
        </small>
      </span>
      <span>
        {formatSpend(spent.daily, daily)}
        <small>Today</small>
      </span>
      <span>
        {formatSpend(spent.monthly, monthly)}
        <small>This month</small>
      </span>
      <span class="orders">
        <button type="button" disabled={stopped} onClick={() => onOpen({ order: 'stop', name })}>
          Stop
        </button>
        <button
          type="button"
          class="bad"
          disabled={source === 'file'}
          onClick={() => onOpen({ order: 'revoke', name })}
        >
          Revoke
        </button>
      </span>
    </li>
  );
}
