import { matchesGlob } from '../base/glob.ts';
import type { Policy } from './policy.ts';

type ModelRules = Policy['models'];

export function isAllowedModel(rules: ModelRules, model: string): boolean {
  if (rules.allow === null) return true;
  const names = [model, ...aliasedAs(rules, model)];
  return rules.allow.some((glob) => names.some((name) => fits(glob, name)));
}

/** Whether the served model is the one asked for. An empty name on either side matches any model. */
export function isSameModel(rules: ModelRules, asked: string, served: string): boolean {
  if (asked === served || asked === '' || served === '') return true;
  const askedNames = [asked, ...aliasedAs(rules, asked)];
  const servedNames = [served, ...aliasedAs(rules, served)];
  return askedNames.some((one) => servedNames.some((other) => fits(one, other, isEqual)));
}

/** Whether a glob matches this model, ignoring case and `:latest`. A provider prefix counts as part of the name. */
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
  // `openai/*` selects a provider, so it does not match a name that has no provider.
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
