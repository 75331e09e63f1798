/** What a call would do. Paths are normalised, and relative only where the working directory is unknown. */
export type Effect =
  | ProgramEffect
  | GitEffect
  | FileEffect
  /** Text of these origins is run as code, or leaves the machine. */
  | { readonly kind: 'execute' | 'send'; readonly origins: number }
  /** The call reads an environment variable that it did not set itself. */
  | { readonly kind: 'variable'; readonly name: string }
  /** Code drops or empties a database, a table or a collection through a library. */
  | { readonly kind: 'drop-data' }
  | { readonly kind: 'endless-spawn' };

export interface FileEffect {
  /** `read` means that the content is disclosed. A program that only uses a key does not count as reading it. */
  readonly kind: 'read' | 'write' | 'delete' | 'chmod';
  readonly path: string;
  /** Whether the effect also covers everything below the path. */
  readonly tree: boolean;
}

export interface ProgramEffect {
  readonly kind: 'program';
  /** The program's name, without its directory. */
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

/** A `GuardPlace` with defaults filled in. */
export interface Place {
  /** The project's root, or `.` if unknown. */
  readonly root: string;
  readonly home: string;
  readonly uhaaHome: string;
  readonly configFile?: string | undefined;
  readonly hermesHome: string;
}
