import { Lru } from '../base/lru.ts';
import { type Masking, Masks, type Placeholders } from '../credentials/masks.ts';
import { countInWords } from '../credentials/words.ts';
import type { Edit } from '../dialects/request/edits.ts';
import type { Refusal } from '../policy/decision.ts';
import type { RequestFacts } from '../policy/facts.ts';
import type { Digest } from '../policy/marks.ts';
import type { Decider } from './decider.ts';
import type { SessionContext } from './sessions/context.ts';

interface Maskable extends Pick<RequestFacts, 'previousReplyId' | 'conversationId'> {
  maskingEdits?(masks: Masks): Promise<Edit[]>;
}

const SESSIONS_KEPT = 1000;
const CHARACTERS_PER_SESSION = 32 * 1024;

/** Masks requests. It remembers each session's credentials, in memory only, since a server may keep the history. */
export class Masker {
  readonly #decider: Decider;
  readonly #digest: Digest;
  readonly #bySession = new Lru<Placeholders>(SESSIONS_KEPT);

  constructor(decider: Decider, digest: Digest) {
    this.#decider = decider;
    this.#digest = digest;
  }

  /** For a request that belongs to no session, such as one for a count of tokens. */
  masksFor(client: string, earlier?: Placeholders): Masks {
    return new Masks((value) => this.#digest(`credential of ${client}\n${value}`), earlier);
  }

  /** Sets `context.masking`. It refuses only if our own code throws and `on_error` is closed. */
  async mask(context: SessionContext, request: Maskable): Promise<Refusal | undefined> {
    try {
      if (context.client.policy.mask && request.maskingEdits) context.masking = await this.#maskingOf(context, request);
      return undefined;
    } catch (error) {
      return this.#decider.threw(context, error);
    }
  }

  async #maskingOf({ session, lineage, client, enforcing }: SessionContext, request: Maskable): Promise<Masking> {
    // A parent may hand its sub-agent a value in the middle of a sentence.
    const earlier = new Map(lineage.flatMap(({ id }) => [...(this.#bySession.get(id) ?? [])]));
    const masks = this.masksFor(client.name, earlier);
    const edits = (await request.maskingEdits?.(masks)) ?? [];
    if (!enforcing) return { masks, edits: [], values: new Map() };
    const serverKeepsHistory = request.previousReplyId !== undefined || request.conversationId !== undefined;
    const known = [...((serverKeepsHistory && this.#bySession.get(session.id)) || []), ...masks.used];
    return { masks, edits, values: new Map(known.map(([value, placeholder]) => [placeholder, value])) };
  }

  /** Call this when the request goes to the model. It records each credential once per session. */
  noteSent(context: SessionContext): void {
    const { session, masking, enforcing } = context;
    if (!masking || masking.masks.used.size === 0) return;
    const { used, newKinds } = masking.masks;
    const kept = new Map<string, string>();
    let room = CHARACTERS_PER_SESSION;
    for (const [value, placeholder] of new Map([...used, ...(this.#bySession.get(session.id) ?? [])])) {
      room -= value.length + placeholder.length;
      if (room >= 0) kept.set(value, placeholder);
    }
    this.#bySession.set(session.id, kept);

    if (Object.keys(newKinds).length === 0) return;
    const deed = enforcing ? 'the model saw placeholders for' : 'enforcing would have hidden from the model';
    const effect = enforcing ? 'masked' : 'would_mask';
    const reason = `${deed} ${countInWords(newKinds)}`;
    this.#decider.record(context, { rule: 'mask', effect, reason, evidence: newKinds, by: 'policy' });
  }
}
