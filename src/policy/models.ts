import { matchesGlob } from '../base/glob.ts';
import { printable } from '../base/text.ts';
import type { Finding } from './decision.ts';
import type { Policy } from './policy.ts';

type ModelRules = Policy['models'];

export function checkModel(rules: ModelRules, model: string): Finding | undefined {
  if (rules.allow === null) return undefined;
  const names = [model, ...aliasedAs(rules, model)];
  if (rules.allow.some((glob) => names.some((name) => fits(glob, name)))) return undefined;
  const asked = printable(model);
  return {
    code: 'model_not_allowed',
    reason: `the model "${asked}" is not on this proxy's list (${rules.allow.join(', ') || 'empty'})`,
    evidence: { model: asked },
  };
}

export function attestModel(rules: ModelRules, asked: string, served: string): Finding | undefined {
  if (!rules.attest || asked === '' || served === '') return undefined;
  const askedNames = [asked, ...aliasedAs(rules, asked)];
  const servedNames = [served, ...aliasedAs(rules, served)];
  if (askedNames.some((one) => servedNames.some((other) => fits(one, other, isEqual)))) return undefined;
  return {
    code: 'route_mismatch',
    // The served name comes from the reply, so it stays out of what the client is shown.
    reason: `another model answered in place of "${printable(asked)}"`,
    evidence: { asked: printable(asked), served: printable(served) },
  };
}

/** Whether a glob names this model as its server would take the name: a provider prefix is part of it. */
export function namesModel(glob: string, model: string): boolean {
  return matchesGlob(plain(glob), plain(model)) || matchesGlob(glob, model);
}

/** The declared names of which this model is an alias. */
function aliasedAs(rules: ModelRules, model: string): string[] {
  return Object.entries(rules.aliases)
    .filter(([, globs]) => globs.some((glob) => fits(glob, model)))
    .map(([name]) => name);
}

/** A provider prefix may be missing on one side, but two different prefixes are two models. */
function fits(pattern: string, model: string, matches = namesModel): boolean {
  if (matches(pattern, model)) return true;
  if (pattern.includes('/') === model.includes('/')) return false;
  const bare = withoutProvider(pattern);
  // `openai/*` is about the provider, and says nothing of a name that has none.
  if (bare !== pattern && bare.startsWith('*')) return false;
  return matches(bare, withoutProvider(model));
}

function isEqual(one: string, other: string): boolean {
  return plain(one) === plain(other);
}

function plain(model: string): string {
  const name = model.trim().toLowerCase();
  return name.endsWith(':latest') ? name.slice(0, -':latest'.length) : name;
}

function withoutProvider(model: string): string {
  return model.slice(model.lastIndexOf('/') + 1);
}
