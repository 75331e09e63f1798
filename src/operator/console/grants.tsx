import type { VNode } from 'preact';
import type { SessionReport } from '../reports.ts';
import { coverOf } from '../standing.ts';
import { call } from './client.ts';
import { OrderDialog, useDialog } from './dialog.tsx';
import { Name } from './parts.tsx';
import { formatMoment } from './words.ts';

export function Grants({
  session,
  onDone,
}: {
  readonly session: SessionReport['session'];
  readonly onDone: () => void;
}): VNode {
  const [revoking, setRevoking, onClose] = useDialog<string>(onDone);
  return (
    <>
      {[...session.grants, ...session.inheritedGrants].map(({ id, expiresAt, reason, session: holder, ...cover }) => (
        <div key={id} class="notice info grant">
          <p>
            <strong>
              Granted {holder !== session.id && 'to its parent '}until {formatMoment(expiresAt)}: {coverOf(cover)}.
            </strong>{' '}
            <Name text={reason} />
          </p>
          <button type="button" onClick={() => setRevoking(id)}>
            Revoke
          </button>
        </div>
      ))}
      {revoking && (
        <OrderDialog
          title="Revoke this grant"
          action="Revoke"
          send={() => call('DELETE', `grants/${revoking}`)}
          onClose={onClose}
        >
          <p>The guards and rules that it lifted apply again from the next request.</p>
        </OrderDialog>
      )}
    </>
  );
}
