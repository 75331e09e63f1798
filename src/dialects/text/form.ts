import type { ToolCall } from '../../policy/facts.ts';

/** One way of writing a call as text. */
export interface TextForm {
  /** Strings that can begin a call. The text before the first of them holds no call. */
  readonly marks: readonly string[];
  /** A call that is never closed counts, since its closing mark is often the request's stop sequence. */
  calls(text: string, foundAlready?: readonly ToolCall[]): ToolCall[];
}

export type Language = 'bash' | 'python' | 'javascript' | 'powershell' | 'cmd';

const LANGUAGE_WORDS: readonly (readonly [Language, RegExp])[] = [
  ['powershell', /\b(?:powershell|pwsh|ps1)\b/],
  ['cmd', /^(?:cmd|bat|batch)$/],
  ['bash', /\b(?:bash|sh|zsh|shell|terminal|console|command|cmd)\b/],
  ['javascript', /\b(?:javascript|js|node)\b/],
  ['python', /\b(?:i?python3?|py|jupyter|code)\b/],
];

/** `executeBash` and `execute_bash` both give `execute bash`. */
export function spacedName(name: string): string {
  return name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .replace(/[_:.-]/g, ' ')
    .toLowerCase();
}

/** The language that a fence's tag or a tool's name implies. */
export function languageOf(name: string): Language | undefined {
  const words = spacedName(name);
  return LANGUAGE_WORDS.find(([, pattern]) => pattern.test(words))?.[0];
}

export function isToolName(name: unknown): name is string {
  return typeof name === 'string' && /^[\w.:-]{1,128}$/.test(name);
}

/** `input` is JSON text. Names go into the ledger, so one that looks like prose is replaced. */
export function writtenCall(name: string, input: string): ToolCall {
  return { id: '', name: isToolName(name) ? name : 'unnamed', arguments: input, inText: true };
}

/** A call of a tool that is given one text, and no named arguments. */
export function callWithText(name: string, text: string, language = languageOf(name)): ToolCall {
  const key = language === 'python' || language === 'javascript' ? 'code' : language ? 'command' : 'input';
  const input = text.trim();
  // A bare `execute` takes Python in some agents and shell in others.
  if (/^(?:execute|exec|run)$/i.test(name) && !language) {
    return callWithText(/^(?:import|from) \w|^[\w.]+\(/m.test(input) ? 'python' : 'bash', input);
  }
  return writtenCall(name, JSON.stringify({ [key]: input }));
}

/** The calls in a text. A call that several forms find is listed once. */
export function callsIn(text: string, forms: readonly TextForm[]): ToolCall[] {
  const keyOf = (call: ToolCall): string => `${call.name}\n${call.arguments}`;
  return forms.reduce<ToolCall[]>((calls, form) => {
    const found = new Set(calls.map(keyOf));
    return calls.concat(form.calls(text, calls).filter((call) => !found.has(keyOf(call))));
  }, []);
}
