import { printable } from '../../base/text.ts';
import type { Services } from '../../governor/services.ts';
import { CONTROL, type KeptBlock } from '../../store/controls/control.ts';
import { BLOCK_LEASE_MS } from '../../store/sql/unitares.ts';
import type { ProxyGovernance } from '../../unitares/governance.ts';

const MOST_SESSIONS = 1000;

/** Shows UNITARES's blocks in the ledger, on the sessions that they hold. The function returned ends them. */
export function keepBlocksInLedger({ events, ledger }: Services, unitares: ProxyGovernance): () => Promise<void> {
  /** The identity that holds each session. */
  const held = new Map<string, string>();
  let latest: string | undefined;
  let isClosed = false;
  let writing: Promise<unknown> = Promise.resolve();

  const write = async (): Promise<void> => {
    const blocks = isClosed ? [] : unitares.blocks();
    // When observing, no request is refused, so the one whose report met the block stands for all.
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
  // The block is kept again if `uhaa resume` removed it, or the mode changed, while UNITARES still holds the identity.
  services.events.on('decision', ({ rule }) => rule === 'unitares_block' && keep());
}
