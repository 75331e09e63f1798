import type { ToolMapping } from '../types.ts';

/** A tool call as it comes. Its arguments may be an object, JSON (even cut off), a list or free text. */
export interface Call {
  readonly id?: string;
  readonly name: string;
  readonly arguments: unknown;
}

export type ToolKind = ToolMapping['kind'] | 'delete' | 'move' | 'copy';

/** One thing that a model asks to have done, however it asked. This is what every rule takes. */
export interface Action {
  /** That of the call on the wire, which the calls made from it share. */
  readonly id: string;
  readonly name: string;
  /** JSON, or free text. */
  readonly arguments: string;
  /** What it is judged as, if it is. `calls` is a script or a batch that does nothing but make the calls after it. */
  readonly kind: ToolKind | 'calls' | undefined;
  readonly operations: readonly Operation[];
  /** The tool's own working folder. */
  readonly folder?: string | undefined;
  /** Why part of it could not be worked out, in fixed wording. */
  readonly doubt?: string | undefined;
}

/** `text` is a command line, code, a patch or a path. A `search` reads all that is below its path. */
export type Operation =
  | { readonly kind: Exclude<ToolMapping['kind'], 'write'> | 'delete' | 'powershell' | 'cmd'; readonly text: string }
  | { readonly kind: 'write'; readonly text: string; readonly content?: string; readonly edits?: readonly Edit[] }
  | { readonly kind: 'move' | 'copy'; readonly text: string; readonly to: string }
  | { readonly kind: 'argv'; readonly words: readonly string[] };

/** One text in place of another. `added` is the part of `after` that is new, where a patch tells it from its context. */
export interface Edit {
  readonly before: string;
  readonly after: string;
  readonly added?: string;
}

/** A tool as a request offers it. */
export interface OfferedTool {
  readonly name: string;
  readonly description: string;
  /** Each parameter's description, by its name. */
  readonly parameters: Readonly<Record<string, string>>;
}

/** What is known of an agent's tools, beyond their calls. */
export interface Toolbox {
  /** By lower-case tool name. */
  readonly toolMap: Readonly<Record<string, ToolMapping>>;
  /** Asked only where a call's name and arguments leave its kind open. */
  readonly offered?: ((name: string) => OfferedTool | undefined) | undefined;
}

/** The calls that a script or a batch makes. */
export interface InnerCalls {
  /** What a script computes stands in their arguments as `UNKNOWN`. */
  readonly calls: readonly Call[];
  /** It can do nothing but make calls. */
  readonly sealed: boolean;
  readonly doubt?: string | undefined;
}
