import type { Rule } from './rule.ts';

const ASK_AGAIN = 'Ask again, for a smaller step.';

export const readableRequest = {
  code: 'ambiguous_request',
  phase: 'request',
  check: ({ flaw }) => (flaw ? { reason: `the proxy cannot check this request: ${flaw}`, evidence: {} } : undefined),
  effect: 'refuse',
  decidedBy: 'policy',
  isGrantable: false,
  coversEmbeddings: true,
  replay: 'needs-more',
  describe: () => [],
  label: 'ambiguous request',
  fixedWording: 'The request is malformed or ambiguous. Send plain JSON that gives each key once.',
  wayOut: () => 'Send plain JSON that gives each key once.',
} as const satisfies Rule;

export const readableReply = {
  ...readableRequest,
  phase: 'reply',
  check({ unreadable }) {
    if (!unreadable) return undefined;
    return { reason: `the model's reply cannot be checked, because it ${unreadable}`, evidence: { wayOut: ASK_AGAIN } };
  },
  coversEmbeddings: false,
  fixedWording: 'The reply of the model could not be checked, so it was withheld. Ask for a smaller step.',
  wayOut: () => `It was withheld. ${ASK_AGAIN}`,
} as const satisfies Rule;
