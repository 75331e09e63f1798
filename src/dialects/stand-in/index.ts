import { actionsOf } from '../../guard/actions/index.ts';
import type { Toolbox } from '../../guard/actions/types.ts';
import type { StandInWriter } from '../../policy/decision.ts';
import type { ToolCall } from '../../policy/facts.ts';
import type { ListedTool } from '../request/tools.ts';
import { callsIn, type TextForm } from '../text/form.ts';
import { nativeCalls } from './native.ts';
import { echoOf, isPlainShell } from './shells.ts';
import { writtenCalls } from './written.ts';

/** What is known of how this client accepts commands: its tools, its text forms, and examples of their use. */
export interface Means extends Toolbox {
  readonly tools: readonly ListedTool[];
  readonly forms: readonly TextForm[];
  /** Examples to imitate: the model's recent texts and calls, newest first, and then its prompt. */
  readonly examples: readonly { readonly text: string; readonly calls: readonly ToolCall[] }[];
}

/** The reply that is being replaced. */
export interface Replaced {
  /** The reply's text before its first call. `sent` is how much of that the client has received. */
  readonly prose: string;
  readonly sent: number;
  /** The reply's text from its first call on. */
  readonly written: string;
  readonly calls: readonly ToolCall[];
}

const NOTHING: Replaced = { prose: '', sent: 0, written: '', calls: [] };

/** Tries each way of writing a call that prints the note, and uses the first that parses back as exactly that. */
export function standInWriter(means: Means, { prose, sent, written, calls }: Replaced = NOTHING): StandInWriter {
  const examples = [{ text: written, calls }, ...means.examples];
  const scripts = examples.flatMap((each) => each.calls.map((call) => call.arguments));
  return (note, allows) => {
    const printing = { shell: echoOf(note), python: `print('${note}')`, javascript: `console.log('${note}')` };
    for (const call of nativeCalls(means.tools, printing.shell, means, scripts)) {
      if (allows(call)) return { said: prose, text: prose.slice(sent), call: { ...call, id: calls[0]?.id ?? '' } };
    }

    const onlyPrints = (call: ToolCall): boolean => {
      const [action, another] = actionsOf(call, means);
      const [operation, more] = action?.operations ?? [];
      if (!operation || more || another || !('text' in operation)) return false;
      const { kind, text } = operation;
      if (kind === 'python' || kind === 'javascript') return text.trim() === printing[kind];
      const isShell = isPlainShell(call.name) || means.toolMap[call.name.toLowerCase()]?.kind === 'shell';
      return isShell && text.trim() === printing.shell;
    };
    const texts = means.forms.length > 0 ? examples.map(({ text }) => text) : [];
    for (const spelled of writtenCalls(texts, means.forms, Object.values(printing))) {
      const [call, another] = callsIn(spelled, means.forms);
      if (!call || another || !onlyPrints(call) || !allows(call)) continue;
      const said = prose + (/(?:^|\n)$/.test(prose) ? '' : '\n') + spelled;
      return { said, text: said.slice(sent) };
    }
    return undefined;
  };
}
