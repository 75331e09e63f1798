import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { formatCaps, formatSpend } from '../figures.ts';
import type { KeyView, Spending } from '../key-list.ts';
import type { NewKey } from '../keys.ts';
import type { StatusReport } from '../reports.ts';
import { call } from './client.ts';
import { OrderDialog, useDialog } from './dialog.tsx';
import { HaltDialog } from './halts.tsx';
import { TermFields, termsIn } from './key-terms.tsx';
import { NewKeyNotice } from './new-key.tsx';
import { Badge, Empty, Name, Problem, Sentence } from './parts.tsx';
import { usePoll } from './poll.ts';
import { hrefOf } from './route.ts';
import { blankName } from './usage-view.ts';

type Open = { readonly order: 'add' } | { readonly order: 'edit' | 'revoke' | 'stop'; readonly view: KeyView };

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
  const add = async (form: FormData): Promise<void> =>
    setMade(await call<NewKey>('POST', 'keys', { name: form.get('name'), ...termsIn(form) }));
  // The new key's notice is hidden once that key has been listed and is then gone. A poll from before it was made is
  // ignored.
  const isListed = keys?.some(({ name }) => name === made?.name) ?? false;
  const wasListed = useRef<NewKey>(undefined);
  useEffect(() => {
    if (isListed) wasListed.current = made;
    else if (wasListed.current === made) setMade(undefined);
  }, [isListed, made]);
  const pathOf = ({ name }: KeyView): string => `keys/${encodeURIComponent(name)}`;
  return (
    <section class="keys">
      <header class="heading toolbar">
        <h1>Keys</h1>
        <button type="button" class="primary" onClick={() => setOpen({ order: 'add' })}>
          Add key
        </button>
      </header>
      <Problem error={error} />
      {made && <NewKeyNotice key={made.key} made={made} onClose={() => setMade(undefined)} />}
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
              ? 'Its caps and policy are applied only in enforce mode.'
              : 'The first key turns keys on: every request without one then gets 401.'}
          </p>
          <label class="field">
            Name
            <input name="name" required maxLength={64} autocomplete="off" />
          </label>
          <TermFields />
        </OrderDialog>
      )}
      {open?.order === 'edit' && (
        <OrderDialog
          title={`Edit ${open.view.name}'s key`}
          action="Save"
          send={(form) => call('PATCH', pathOf(open.view), termsIn(form))}
          onClose={onClose}
        >
          <p>Its secret and its usage stay as they are.</p>
          <TermFields terms={open.view} />
        </OrderDialog>
      )}
      {open?.order === 'revoke' && (
        <OrderDialog
          title={`Revoke ${open.view.name}'s key`}
          action="Revoke"
          isDestructive
          send={() => call('DELETE', pathOf(open.view))}
          onClose={onClose}
        >
          <p>It stops working within a second, for good, and its open replies are cut. Its usage is kept.</p>
        </OrderDialog>
      )}
      {open?.order === 'stop' && <HaltDialog client={open.view.name} onClose={onClose} />}
    </section>
  );
}

function KeyRow({ view, onOpen }: { readonly view: KeyView; readonly onOpen: (open: Open) => void }): VNode {
  const { name, source, policy, stopped, perUser, users } = view;
  const forEach = formatCaps(perUser);
  return (
    <li>
      <div class="holder">
        <span>
          <a href={hrefOf('/usage', { range: 'month', by: 'user,model', client: name })}>
            <strong>
              <Name text={name} />
            </strong>
          </a>{' '}
          {stopped && <Badge tone="bad">Stopped</Badge>} {view.atCap && <Badge tone="bad">Cap reached</Badge>}
          <small>
            {policy ?? "The proxy's policy"}
            {forEach && ` · each person ${forEach}`}
            {source === 'file' && ' · listed in the file'}
          </small>
        </span>
        <Spent spending={view} caps={view} />
        <span class="orders">
          <button type="button" disabled={source === 'file'} onClick={() => onOpen({ order: 'edit', view })}>
            Edit
          </button>
          <button type="button" disabled={stopped} onClick={() => onOpen({ order: 'stop', view })}>
            Stop
          </button>
          <button
            type="button"
            class="bad"
            disabled={source === 'file'}
            onClick={() => onOpen({ order: 'revoke', view })}
          >
            Revoke
          </button>
        </span>
      </div>
      {users.map((user) => (
        <div key={user.name} class="holder person">
          <span>
            <Name text={user.name || blankName('user')} /> {user.atCap && <Badge tone="bad">Cap reached</Badge>}
          </span>
          <Spent spending={user} caps={perUser} />
        </div>
      ))}
    </li>
  );
}

function Spent({
  spending: { spent },
  caps,
}: {
  readonly spending: Spending;
  readonly caps: KeyView['perUser'];
}): VNode {
  return (
    <>
      <span>
        {formatSpend(spent.daily, caps.daily)}
        <small>Today</small>
      </span>
      <span>
        {formatSpend(spent.monthly, caps.monthly)}
        <small>This month</small>
      </span>
    </>
  );
}
