import { printable } from '../../base/text.ts';
import { isAllowedModel, isSameModel } from '../models.ts';
import { RUN_ENDS, type Rule } from './rule.ts';

export const allowedModel = {
  code: 'model_not_allowed',
  phase: 'model',
  isOn: ({ models }) => models.allow !== null,
  check({ model, others }, { models }) {
    if (models.allow === null) return undefined;
    // A batch names only its items' models, so its empty `model` does not mean that the server chooses one.
    const named = others();
    const outside = (model === '' && named.length > 0 ? named : [model, ...named]).find(
      (name) => !isAllowedModel(models, name),
    );
    if (outside === undefined) return undefined;
    const asked = printable(outside);
    const reason = `the model "${asked}" is not on this proxy's list (${models.allow.join(', ') || 'empty'})`;
    return { reason, evidence: { model: asked } };
  },
  effect: 'refuse',
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: true,
  replay: 'tried',
  describe: ({ models }) => [models.allow && `models only [${models.allow.join(' ')}]`],
  label: 'model not allowed',
  fixedWording: 'This model is not in policy.models.allow. Use another, or have it added.',
  wayOut: () => 'Use a listed model, or have it added to policy.models.allow.',
} as const satisfies Rule;

export const attestation = {
  code: 'route_mismatch',
  phase: 'served',
  isOn: ({ models }) => models.attest,
  check({ asked, served }, { models }) {
    if (isSameModel(models, asked, served)) return undefined;
    return {
      // The served name comes from the reply, so it stays out of what the client is shown.
      reason: `another model answered in place of "${printable(asked)}"`,
      evidence: { asked: printable(asked), served: printable(served) },
    };
  },
  effect: 'refuse',
  endsRun: true,
  decidedBy: 'policy',
  isGrantable: true,
  coversEmbeddings: false,
  replay: 'tried',
  describe: ({ models }) => [models.attest && 'model attestation'],
  label: 'wrong model served',
  fixedWording:
    'The reply came from a different model than the one requested. To accept it, declare it in policy.models.aliases.',
  wayOut: (_objection, { isRun }) =>
    `If both names are one model, declare that in policy.models.aliases.${isRun ? ` ${RUN_ENDS}` : ''}`,
} as const satisfies Rule;
