import { Lru } from '../../base/lru.ts';
import { pacer } from '../../base/pace.ts';
import { printable } from '../../base/text.ts';
import { holdsPlaceholder } from '../../credentials/placeholder.ts';
import { verdictOn } from '../../guard/index.ts';
import type { GuardPlace } from '../../guard/types.ts';
import { type WrittenFiles, withFiles } from '../../guard/written.ts';
import type { Finding } from '../../policy/decision.ts';
import type { ToolCall } from '../../policy/facts.ts';
import type { ReadCall } from '../../policy/shown-call.ts';
import type { Decider } from '../decider.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Surroundings } from '../surroundings.ts';
import type { Offence } from './flagged-lines.ts';
import { guardThread } from './guard-thread.ts';

export interface Flagged extends ReadCall {
  readonly finding: Finding;
  readonly offences: readonly Offence[];
}

export interface Inspection {
  /** Every call of the reply. Those that are flagged are the same objects as in `flagged`. */
  readonly calls: readonly ReadCall[];
  readonly flagged: readonly Flagged[];
  /** Remembers the files that the calls write. Call it when they are delivered. */
  remember(): void;
}

/** Actions of these kinds only read or write a file, and run nothing that it holds. */
const FILE_KINDS: readonly unknown[] = ['read', 'write', 'patch', 'search', 'delete', 'move', 'copy'];
const FAMILIES_KEPT = 128;

/** Runs the guard on a reply's calls. It remembers the files that a session's family has written, in memory only. */
export class Inspector {
  readonly #around: Surroundings;
  readonly #decider: Decider;
  readonly #written = new Lru<WrittenFiles>(FAMILIES_KEPT);

  constructor(around: Surroundings, decider: Decider) {
    this.#around = around;
    this.#decider = decider;
  }

  async inspect(context: SessionContext, calls: readonly ToolCall[], place?: GuardPlace): Promise<Inspection> {
    const { policy } = context.client;
    // Where the model sees only placeholders, reading `.env` does no harm.
    const settings = context.masking
      ? { ...policy, guards: policy.guards.filter((name) => name !== 'secrets-env') }
      : policy;
    const family = context.lineage.at(-1)?.id ?? '';
    const earlier = this.#written.get(family) ?? [];
    let fresh: WrittenFiles = [];
    const read: ReadCall[] = [];
    const flagged: Flagged[] = [];
    const pace = pacer();
    for (const call of calls) {
      const { actions } = context.parse(call);
      const offences = [];
      let scripts: WrittenFiles = [];
      for (const action of actions) {
        await pace();
        const examination = await guardThread.judge(action, settings, place, withFiles(earlier, fresh));
        fresh = withFiles(fresh, examination.written);
        if (!FILE_KINDS.includes(action.kind)) scripts = withFiles(scripts, examination.recalled);
        if (examination.offended.length > 0 || examination.doubt) offences.push({ action, ...examination });
      }
      const tool = (offences.find(({ offended }) => offended.length > 0) ?? offences[0])?.action.name ?? call.name;
      const guards = [...new Set(offences.flatMap(({ offended }) => offended))];
      const offended = guards.sort((a, b) => Number(b === 'self-protection') - Number(a === 'self-protection'));
      const sum = { offended, doubt: offences.find(({ doubt }) => doubt)?.doubt };
      const finding = this.#decider.findingIn(context, 'call', {
        tool,
        verdict: verdictOn(sum),
        ...sum,
        holdsPlaceholder: !context.wasMaskedBefore && holdsPlaceholder(call.arguments),
      });
      const found = finding && { call, actions, scripts, finding, offences };
      read.push(found ?? { call, actions, scripts });
      if (found) flagged.push(found);
      else if (sum.doubt) this.#passUnanalysed(context, tool, sum.doubt);
    }
    return {
      calls: read,
      flagged,
      // Store a copy, since a slice of a string keeps the whole string in memory.
      remember: () => {
        if (fresh.length > 0)
          this.#written.set(family, withFiles(this.#written.get(family) ?? [], structuredClone(fresh)));
      },
    };
  }

  #passUnanalysed(context: SessionContext, tool: string, doubt: string): void {
    this.#decider.passUnchecked(context);
    const fields = { session: context.session.id, tool: printable(tool) };
    this.#around.log.warn(fields, `a tool call was let through without a full check: ${doubt}`);
  }
}
