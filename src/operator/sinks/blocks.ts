import { printable } from '../../base/text.ts';
import type { Services } from '../../governor/services.ts';
import { CONTROL, type KeptBlock } from '../../store/controls/control.ts';
import { BLOCK_LEASE_MS } from '../../store/sql/unitares.ts';
import type { ProxyGovernance } from '../../unitares/governance.ts';

const MOST_SESSIONS = 1000;

/** Records UNITARES's blocks in the ledger, on the sessions that they affect. The returned function clears them. */
export function keepBlocksInLedger({ events, ledger }: Services, unitares: ProxyGovernance): () => Promise<void> {
  /** Maps each blocked session to the identity that UNITARES blocked. */
  const held = new Map<string, string>();
  let latest: string | undefined;
  let isClosed = false;
  let writing: Promise<unknown> = Promise.resolve();

  const write = async (): Promise<void> => {
    const blocks = isClosed ? [] : unitares.blocks();
    // In observe mode no request is refused, so a block of the whole proxy is shown on the most recent session.
    const shared = latest === undefined ? undefined : unitares.standingBlock({ id: latest, parent: null });
    if (latest !== undefined && shared) hold(latest, shared.identity);
    for (const { session, identity } of blocks) if (session !== null) hold(session, identity);
    if (held.size === 0) return;
    const byIdentity = new Map(blocks.map(({ session, ...block }) => [block.identity, block]));
    const rows = new Map(Array.from(held, ([session, identity]) => [session, byIdentity.get(identity) ?? null]));
    await ledger.query((store) => store.holdBlocks(rows));
    for (const [session, block] of rows) if (!block) held.delete(session);
  };
  // A write that fails is made again at the next renewal.
  const renew = (): Promise<unknown> => (writing = writing.then(write).catch(() => {}));
  const hold = (session: string, identity: string): void => {
    if (held.size < MOST_SESSIONS || held.has(session)) held.set(session, identity);
  };

  events.on('request', ({ session }) => {
    latest = session;
  });
  events.on('decision', ({ rule, session, evidence }) => {
    if (rule !== 'unitares_block' || held.get(session) === evidence.identity || held.size === MOST_SESSIONS) return;
    hold(session, String(evidence.identity));
    void renew();
  });
  events.on('governance', ({ type }) => {
    if (type === 'blocked' || type === 'lifted') void renew();
  });
  const timer = setInterval(renew, BLOCK_LEASE_MS / 3).unref();
  return async () => {
    clearInterval(timer);
    isClosed = true;
    await renew();
  };
}

/** While enforcing, records each block as a control until UNITARES lifts it, so that a restart does not lift it. */
export function keepBlocksAcrossRestarts(
  services: Services,
  unitares: ProxyGovernance,
  isServing: () => boolean,
): void {
  const { controls } = services.ledger;
  const isKept = (identity: string): boolean => controls.blocks.some((block) => block.identity === identity);
  const keep = (): void => {
    if (services.settings.mode !== 'enforce' || !isServing()) return;
    for (const { identity, reason, session } of unitares.blocks()) {
      const block: KeptBlock = { identity, reason: printable(reason, 500), session };
      if (!isKept(identity)) controls.post(controls.revise(CONTROL.block(identity), JSON.stringify(block)));
    }
  };
  services.events.on('governance', (event) => {
    if (event.type === 'blocked') keep();
    if (event.type === 'lifted' && isKept(event.identity))
      controls.post(controls.revise(CONTROL.block(event.identity), null));
  });
  // If UNITARES still blocks the identity after `uhaa resume` or a change of mode, the block is recorded again.
  services.events.on('decision', ({ rule }) => rule === 'unitares_block' && keep());
}
