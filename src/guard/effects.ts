/** What a call would do. Paths are normalised, and relative only where the working directory is unknown. */
export type Effect =
  | RunEffect
  | GitEffect
  | FileEffect
  /** Text of these origins is run as code, or leaves the machine. */
  | { readonly kind: 'execute' | 'send'; readonly origins: number }
  /** An environment variable that the call did not set itself is looked at. */
  | { readonly kind: 'variable'; readonly name: string }
  /** Code drops or empties a database, a table or a collection through a library. */
  | { readonly kind: 'drop-data' }
  | { readonly kind: 'endless-spawn' };

export interface FileEffect {
  /** `read` is disclosure: a program that only uses a key does not read it. */
  readonly kind: 'read' | 'write' | 'delete' | 'chmod';
  readonly path: string;
  /** With all that is below the path. */
  readonly tree: boolean;
}

export interface RunEffect {
  readonly kind: 'run';
  /** Without its directory. */
  readonly program: string;
  readonly args: readonly string[];
  readonly cwd: string;
  /** What the call itself exported to the program. */
  environment(name: string): string | undefined;
  input(): string;
}

export interface GitEffect {
  readonly kind: 'git';
  readonly command: string;
  readonly args: readonly string[];
  /** From `-c`, by lower-case key. */
  readonly config: ReadonlyMap<string, string>;
  /** Set where the call names them, by an option or a variable. */
  readonly workTree?: string | undefined;
  readonly gitDir?: string | undefined;
  readonly cwd: string;
}

/** A `GuardPlace` with its gaps filled. */
export interface Place {
  /** The project's root, or `.` if unknown. */
  readonly root: string;
  readonly home: string;
  readonly uhaaHome: string;
  readonly configFile?: string | undefined;
  readonly hermesHome: string;
}
