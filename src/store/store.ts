import type { Spend } from '../policy/budget.ts';
import type { Decision } from '../policy/decision.ts';
import type { Answer } from '../policy/notes.ts';
import type { Control } from './controls/control.ts';
import type { StoreSettings } from './home.ts';
import { anyOf, storable } from './sql/columns.ts';
import { CONTROLS_VERSION, controlWrites, ifNextRevision, unlessKeyIssued } from './sql/controls.ts';
import { lease } from './sql/leases.ts';
import { pruneStep, type Retention } from './sql/prune.ts';
import { answering, asking, ending, holding, type PersonsAnswer, withdrawing } from './sql/questions.ts';
import { SUMS } from './sql/read-fleet.ts';
import { grantsWhere, idStartsWith, sessionsWhere } from './sql/read-sessions.ts';
import { assertKnownFormat, atFormat, FORMAT_VERSION } from './sql/schema.ts';
import { type Database, type Queryable, required, type Sql, type SqlDialect, StoreError, sql } from './sql/sql.ts';
import { blockWrite, type FindingPart, findingWrite, killClaim, unclaimedKills } from './sql/unitares.ts';
import { decisionWrites, grantWrites } from './sql/write-decisions.ts';
import { trafficWrites } from './sql/write-traffic.ts';
import type {
  Claim,
  Grant,
  Question,
  RequestRecord,
  SessionBlock,
  SessionRecord,
  SessionUpdate,
  Slice,
} from './types.ts';

export interface WriteBatch {
  /** At most one for each session. */
  readonly sessions: readonly SessionUpdate[];
  readonly requests: readonly RequestRecord[];
  readonly decisions: readonly Decision[];
}

export interface SessionChanges {
  readonly revision: number;
  readonly sessions: readonly string[];
  readonly controlsVersion: number;
}

/**
 * The ledger's contents, on SQLite or PostgreSQL alike. A method that fails rejects with a StoreError.
 * The functions in `sql/read-*.ts` take a store: `fleetSummary(store)`.
 */
export class Store implements Queryable {
  readonly dialect: SqlDialect;
  /** The file, or the URL without its password. */
  readonly place: string;
  readonly settings: StoreSettings;
  readonly #db: Database;

  constructor(db: Database, settings: StoreSettings) {
    this.settings = settings;
    this.#db = db;
    this.dialect = db.dialect;
    this.place = db.place;
  }

  read<Row>(query: Sql): Promise<Row[]> {
    return this.#db.read(query);
  }

  /** A writer numbers its batches upward. Sending one again, when its answer was lost, changes nothing. */
  async write(writer: string, sequence: number, batch: WriteBatch): Promise<void> {
    const { dialect } = this;
    await this.#transact([
      required(sql`INSERT INTO uhaa_writers AS kept (id, batch, seen_at) VALUES (${writer}, ${sequence}, ${Date.now()})
        ON CONFLICT (id) DO UPDATE SET batch = excluded.batch, seen_at = excluded.seen_at
        WHERE kept.batch < excluded.batch RETURNING 1`),
      ...trafficWrites(dialect, batch.sessions, batch.requests),
      ...decisionWrites(dialect, batch.decisions),
    ]);
  }

  /** Stores decisions and controls in one transaction, and applies the decisions to their sessions. */
  async decide(receipts: readonly Decision[], controls: readonly Control[] = []): Promise<void> {
    await this.#transact([...decisionWrites(this.dialect, receipts), ...controlWrites(this.dialect, controls)]);
  }

  /** Stores the controls unless a key with this name is issued, or with no name, any key. Returns whether it did. */
  setUnlessKeyIssued(controls: readonly Control[], name?: string): Promise<boolean> {
    return this.#transact([unlessKeyIssued(name), ...controlWrites(this.dialect, controls)]);
  }

  /** Stores a control from `Controls.amend`, unless another order has changed it meanwhile. Returns whether it did. */
  amend(control: Control): Promise<boolean> {
    return this.#transact([ifNextRevision(control), ...controlWrites(this.dialect, [control])]);
  }

  controls(): Promise<Control[]> {
    return this.#db.read(sql`SELECT name, value, revision FROM uhaa_controls ORDER BY name`);
  }

  /** Stores a grant, and lifts the stops that it covers in the sessions that `receipts` name. */
  async grant(grant: Grant, receipts: readonly Decision[]): Promise<void> {
    const { dialect } = this;
    const sessions = receipts.map((receipt) => receipt.session);
    await this.#transact([
      ...grantWrites(dialect, grant, anyOf(dialect, sessions)),
      ...decisionWrites(dialect, receipts),
    ]);
  }

  /** Ends a grant. Returns false, and stores nothing, if the grant had already ended. */
  revoke(grant: string, at: number, receipts: readonly Decision[]): Promise<boolean> {
    return this.#transact([
      required(sql`UPDATE uhaa_grants SET revoked_at = ${at}
        WHERE id = ${grant} AND revoked_at IS NULL AND expires_at > ${at} RETURNING 1`),
      ...decisionWrites(this.dialect, receipts),
    ]);
  }

  async ask(question: Question): Promise<void> {
    await this.#transact([asking(this.dialect, question)]);
  }

  async holdQuestions(ids: readonly string[]): Promise<void> {
    await this.#transact([holding(this.dialect, ids)]);
  }

  /** False if the question was no longer waiting. */
  answer(id: string, answer: PersonsAnswer): Promise<boolean> {
    return this.#transact([answering(this.dialect, id, answer)]);
  }

  /** Takes an answer back, unless the question has ended. Returns whether it did. */
  withdrawAnswer(id: string): Promise<boolean> {
    return this.#transact([withdrawing(id)]);
  }

  /** Records what became of the held reply, and deletes the question's call. */
  async endQuestion(id: string, outcome: Answer): Promise<boolean> {
    const isEnded = await this.#transact([ending(id, outcome)]);
    await this.#db.scrub?.().catch(() => {});
    return isEnded;
  }

  /** Stores or renews each session's UNITARES block. Null ends the block. */
  async holdBlocks(blocks: ReadonlyMap<string, SessionBlock | null>): Promise<void> {
    await this.#transact([blockWrite(this.dialect, blocks)]);
  }

  async addFinding(server: string, id: string, parts: readonly FindingPart[]): Promise<void> {
    await this.#transact([findingWrite(this.dialect, server, id, parts)]);
  }

  /** Claims the kills that no process has filed with UNITARES, and returns those that this caller must now file. */
  async claimKills(server: string): Promise<FindingPart[]> {
    const claimed: FindingPart[] = [];
    for (const kill of await this.#db.read<FindingPart>(sql`${unclaimedKills(server)} LIMIT 100`)) {
      if (await this.#transact([killClaim(server, kill.session)])) claimed.push(kill);
    }
    return claimed;
  }

  /** Marks a session's findings as settled. It is for a resume that found nothing to lift. */
  async dismissFindings(session: string): Promise<void> {
    await this.#transact([sql`UPDATE uhaa_findings SET topic = '' WHERE session = ${session}`]);
  }

  async dropFinding(id: string): Promise<void> {
    await this.#transact([sql`DELETE FROM uhaa_findings WHERE id = ${storable(id)}`]);
  }

  async signOut(claim: string, expiresAt: number): Promise<void> {
    await this.#transact([
      sql`INSERT INTO uhaa_sign_outs (claim, expires_at) VALUES (${claim}, ${expiresAt}) ON CONFLICT DO NOTHING`,
    ]);
  }

  async isSignedOut(claim: string): Promise<boolean> {
    return (await this.#db.read(sql`SELECT 1 FROM uhaa_sign_outs WHERE claim = ${claim}`)).length > 0;
  }

  lease(writer: string, claims: readonly Claim[]): Promise<Slice[]> {
    return lease(this.#db, writer, claims);
  }

  async endLeases(writer: string): Promise<void> {
    await this.#transact([sql`DELETE FROM uhaa_reservations WHERE writer = ${writer}`]);
  }

  /** Offers a digest key, and returns the first that was ever offered. */
  async shareKey(offered: string): Promise<string> {
    await this.#transact([
      sql`INSERT INTO uhaa_settings (name, value) VALUES ('digest_key', ${offered}) ON CONFLICT DO NOTHING`,
    ]);
    const [kept] = await this.#db.read<{ value: string }>(
      sql`SELECT value FROM uhaa_settings WHERE name = 'digest_key'`,
    );
    return kept?.value ?? offered;
  }

  /** The sessions whose stop, grants or epoch changed after a revision. Each such change is recorded as a decision. */
  async changes(after: number | undefined): Promise<SessionChanges> {
    const [head] = await this.#db.read<{ revision: number; format: number; controls: number }>(
      sql`SELECT coalesce(max(seq), 0) AS revision, ${CONTROLS_VERSION} AS controls,
        ${this.dialect.format} AS format FROM uhaa_decisions`,
    );
    this.#assertCurrent(head?.format ?? 0);
    const { revision = 0, controls: controlsVersion = 0 } = head ?? {};
    if (after === undefined || after === revision) return { revision, controlsVersion, sessions: [] };
    // A revision that went back belongs to a ledger that was replaced.
    const rows = await this.#db.read<{ session: string }>(sql`SELECT DISTINCT session FROM uhaa_decisions
      WHERE seq > ${revision < after ? 0 : after} AND seq <= ${revision}
        AND effect IN ('stopped', 'lifted', 'resumed', 'granted', 'revoked')`);
    return { revision, controlsVersion, sessions: rows.map((row) => row.session) };
  }

  async session(id: string): Promise<SessionRecord | null> {
    return (await sessionsWhere(this.#db, sql`id = ${storable(id)}`))[0] ?? null;
  }

  /** Finds sessions by name or by the start of their id. Matches by name come first, and then the most recent. */
  sessionsLike(text: string, limit: number): Promise<SessionRecord[]> {
    const condition = sql`${idStartsWith(text)} OR name = ${storable(text)}`;
    return sessionsWhere(
      this.#db,
      sql`${condition} ORDER BY coalesce(name, '') = ${storable(text)} DESC, last_seen_at DESC LIMIT ${limit}`,
    );
  }

  /** Finds grants by the start of their id, including those that have ended. */
  grantsLike(prefix: string, limit: number): Promise<Grant[]> {
    return grantsWhere(this.#db, sql`${idStartsWith(prefix)} ORDER BY id LIMIT ${limit}`);
  }

  repliesLike(reply: string): Promise<{ session: string; context: string }[]> {
    return this.#db.read(sql`SELECT session, mark_context AS context FROM uhaa_requests
      WHERE mark_reply = ${storable(reply)} ORDER BY seq DESC LIMIT 32`);
  }

  async spentSince(client: string, since: number, user?: string): Promise<Spend & { isEstimate: boolean }> {
    const own = user === undefined ? sql`true` : sql`user_id = ${user}`;
    const [sums] = await this.#db.read<SessionRecord['totals']>(
      sql`SELECT ${SUMS} FROM uhaa_usage WHERE client = ${storable(client)} AND ${own} AND day >= ${since}`,
    );
    const { inputTokens = 0, outputTokens = 0, usd = 0, estimated = 0 } = sums ?? {};
    return { tokens: inputTokens + outputTokens, usd, isEstimate: estimated > 0 };
  }

  async lastWrittenAt(): Promise<number | null> {
    return (
      (await this.#db.read<{ at: number | null }>(sql`SELECT max(seen_at) AS at FROM uhaa_writers`))[0]?.at ?? null
    );
  }

  /** Deletes one small batch of old rows. Returns true if there may be more. */
  prune(retention: Retention, now: number): Promise<boolean> {
    return pruneStep(this.#db, retention, now);
  }

  close(): Promise<void> {
    return this.#db.close();
  }

  async #transact(statements: readonly Sql[]): Promise<boolean> {
    if (await this.#db.transact([atFormat(this.#db), ...statements])) return true;
    const [found] = await this.#db.read<{ format: number }>(sql`SELECT ${this.dialect.format} AS format`);
    this.#assertCurrent(found?.format ?? 0);
    return false;
  }

  #assertCurrent(format: number): void {
    assertKnownFormat(this.#db, format);
    if (format !== FORMAT_VERSION)
      throw new StoreError('unreachable', `The ledger ${this.place} was replaced while in use.`);
  }
}
