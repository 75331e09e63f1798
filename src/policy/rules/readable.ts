import type { Rule } from './rule.ts';

const ASK_AGAIN = 'Ask again, for a smaller step.';

export const readableRequest = {
  code: 'ambiguous_request',
  phase: 'request',
  check: ({ flaw }) => (flaw ? { reason: `the request cannot be governed: ${flaw}`, evidence: {} } : undefined),
  effect: 'refuse',
  decidedBy: 'policy',
  isGrantable: false,
  coversEmbeddings: true,
  replay: 'needs-more',
  describe: () => [],
  label: 'ambiguous request',
  fixedWording: 'This exchange cannot be read in one way only. Send plain JSON that gives each key once.',
  wayOut: () => 'Send plain JSON that gives each key once.',
} as const satisfies Rule;

export const readableReply = {
  ...readableRequest,
  phase: 'reply',
  check({ unreadable }) {
    if (!unreadable) return undefined;
    return { reason: `the model's reply cannot be judged, because it ${unreadable}`, evidence: { wayOut: ASK_AGAIN } };
  },
  coversEmbeddings: false,
  wayOut: () => `It was withheld. ${ASK_AGAIN}`,
} as const satisfies Rule;
