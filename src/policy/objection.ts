/** Names and counts that back a finding. Never conversation text. */
export type Evidence = Readonly<Record<string, string | number | boolean | readonly string[]>>;

/** What a rule objects to. Whether that refuses anything depends on the mode and on grants. */
export interface Objection {
  /** The cause as one clause, fit to show to the client: it quotes no model output. */
  readonly reason: string;
  readonly evidence: Evidence;
  /** No grant can lift this objection, even if its rule is grantable. */
  readonly isFinal?: boolean;
  /** Overrides the rule's fixed wording. */
  readonly fixedWording?: string | undefined;
}
