/** Names and counts that back a finding. Never conversation text. */
export type Evidence = Readonly<Record<string, string | number | boolean | readonly string[]>>;

/** What a rule objects to. Whether that refuses anything depends on the mode and on grants. */
export interface Objection {
  /** The cause as one clause, fit to show to the client: it quotes no model output. */
  readonly reason: string;
  readonly evidence: Evidence;
  /** No grant lifts this one, though its rule can be granted. */
  readonly isFinal?: boolean;
  /** In place of its rule's. */
  readonly fixedWording?: string | undefined;
}
