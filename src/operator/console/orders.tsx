import type { VNode } from 'preact';
import type { SessionReport } from '../reports.ts';
import { ApiError, call } from './client.ts';
import { OrderDialog, Reason, useDialog } from './dialog.tsx';
import { GrantDialog } from './grant-dialog.tsx';

export function Orders({ report, onDone }: { readonly report: SessionReport; readonly onDone: () => void }): VNode {
  const [open, setOpen, onClose] = useDialog<'kill' | 'resume' | 'grant'>(onDone);
  const { id, stop, heldBy } = report.session;

  const resume = async (): Promise<void> => {
    const { declined } = await call<{ declined?: string }>('POST', `sessions/${id}/resume`);
    if (declined) throw new ApiError(`Nothing was changed. ${declined}`, false);
  };
  return (
    <div class="orders">
      <button
        type="button"
        class={stop && !heldBy ? 'primary' : ''}
        disabled={heldBy !== null}
        onClick={() => setOpen('resume')}
      >
        Resume
      </button>
      <button type="button" onClick={() => setOpen('grant')}>
        Grant
      </button>
      <button type="button" class="bad" disabled={stop?.code === 'manual_kill'} onClick={() => setOpen('kill')}>
        Kill
      </button>
      {open === 'resume' && (
        <OrderDialog title="Resume this session" action="Resume" send={resume} onClose={onClose}>
          <p>Any stop is lifted, for its sub-agents too, and its budget and clock start afresh.</p>
        </OrderDialog>
      )}
      {open === 'kill' && (
        <OrderDialog
          title="Kill this session"
          action="Kill"
          isDestructive
          send={(form) => call('POST', `sessions/${id}/kill`, { reason: form.get('reason') })}
          onClose={onClose}
        >
          <p>Its open replies are cut and its requests refused, with those of its sub-agents, until it is resumed.</p>
          <Reason />
        </OrderDialog>
      )}
      {open === 'grant' && <GrantDialog report={report} onClose={onClose} />}
    </div>
  );
}
