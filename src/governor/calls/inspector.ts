import { Lru } from '../../base/lru.ts';
import { pacer } from '../../base/pace.ts';
import { printable } from '../../base/text.ts';
import { holdsPlaceholder } from '../../credentials/placeholder.ts';
import { verdictOn } from '../../guard/index.ts';
import { baseName } from '../../guard/paths.ts';
import type { GuardPlace } from '../../guard/types.ts';
import { type WrittenFiles, withFiles } from '../../guard/written.ts';
import type { Finding } from '../../policy/decision.ts';
import type { ToolCall } from '../../policy/facts.ts';
import type { Decider } from '../decider.ts';
import type { SessionContext } from '../sessions/context.ts';
import type { Surroundings } from '../surroundings.ts';
import { guardThread } from './guard-thread.ts';

export interface Flagged {
  readonly call: ToolCall;
  readonly finding: Finding;
  /** The files that it names and that earlier calls wrote, which may be what it is flagged for. */
  readonly scripts: WrittenFiles;
}

export interface Inspection {
  readonly flagged: readonly Flagged[];
  /** For when the calls are delivered: remembers the files that they write. */
  remember(): void;
}

const SCRIPTS_SHOWN = 4;
const FAMILIES_KEPT = 128;

/** Puts a reply's calls to the guard. It remembers what a family of sessions has written, in memory only. */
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
    const flagged: Flagged[] = [];
    const pace = pacer();
    for (const call of calls) {
      const found = [];
      for (const action of context.parse(call).actions) {
        await pace();
        const examination = await guardThread.judge(action, settings, place, withFiles(earlier, fresh));
        fresh = withFiles(fresh, examination.written);
        if (examination.offended.length > 0 || examination.doubt) found.push({ tool: action.name, ...examination });
      }
      const tool = (found.find(({ offended }) => offended.length > 0) ?? found[0])?.tool ?? call.name;
      const guards = [...new Set(found.flatMap(({ offended }) => offended))];
      const offended = guards.sort((a, b) => Number(b === 'self-protection') - Number(a === 'self-protection'));
      const sum = { offended, doubt: found.find(({ doubt }) => doubt)?.doubt };
      const finding = this.#decider.findingIn(context, 'call', {
        tool,
        verdict: verdictOn(sum),
        ...sum,
        holdsPlaceholder: holdsPlaceholder(call.arguments),
      });
      const isNamed = ([path]: WrittenFiles[number]): boolean => call.arguments.includes(baseName(path));
      if (finding)
        flagged.push({
          call,
          finding,
          scripts: withFiles(earlier, fresh).filter(isNamed).slice(-SCRIPTS_SHOWN),
        });
      else if (sum.doubt) this.#passUnanalysed(context, tool, sum.doubt);
    }
    return {
      flagged,
      // A copy, since a slice of a string keeps the whole of it alive.
      remember: () => {
        if (fresh.length > 0)
          this.#written.set(family, withFiles(this.#written.get(family) ?? [], structuredClone(fresh)));
      },
    };
  }

  #passUnanalysed(context: SessionContext, tool: string, doubt: string): void {
    this.#decider.passUnchecked(context);
    const fields = { session: context.session.id, tool: printable(tool) };
    this.#around.log.warn(fields, `a tool call passed unanalysed: ${doubt}`);
  }
}
