import type { ToolMapping } from '../types.ts';

/** A raw tool call. Its arguments may be an object, JSON (even truncated), a list or free text. */
export interface Call {
  readonly id?: string;
  readonly name: string;
  readonly arguments: unknown;
}

export type ToolKind = ToolMapping['kind'] | 'delete' | 'move' | 'copy';

/** One thing that a model asks for, in the same form however it was asked. Every rule takes actions. */
export interface Action {
  /** The id of the call on the wire. Calls made from a script or a batch share their parent's id. */
  readonly id: string;
  readonly name: string;
  /** JSON, or free text. */
  readonly arguments: string;
  /**
   * The kind of tool, if it was recognised. `calls` is a script or a batch that only makes the calls listed after it.
   */
  readonly kind: ToolKind | 'calls' | undefined;
  readonly operations: readonly Operation[];
  /** The tool's own working folder. */
  readonly folder?: string | undefined;
  /** Why part of the action could not be analysed. The wording is fixed, and never quotes the call. */
  readonly doubt?: string | undefined;
}

/** `text` is a command line, code, a patch or a path. A `search` reads all that is below its path. */
export type Operation =
  | { readonly kind: Exclude<ToolMapping['kind'], 'write'> | 'delete' | 'powershell' | 'cmd'; readonly text: string }
  | { readonly kind: 'write'; readonly text: string; readonly content?: string; readonly edits?: readonly Edit[] }
  | { readonly kind: 'move' | 'copy'; readonly text: string; readonly to: string }
  | { readonly kind: 'argv'; readonly words: readonly string[] };

/** A text replacement. For a patch, `added` is the part of `after` that is new and not just context. */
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
  /** Looks up a tool's description. It is called only if a call's name and arguments do not show its kind. */
  readonly offered?: ((name: string) => OfferedTool | undefined) | undefined;
}

/** The calls that a script or a batch makes. */
export interface InnerCalls {
  /** Values that a script computes at run time appear in the arguments as `UNKNOWN`. */
  readonly calls: readonly Call[];
  /** True if the script or batch can do nothing except make these calls. */
  readonly sealed: boolean;
  readonly doubt?: string | undefined;
}
