import type { VNode } from 'preact';
import { PERIODS, type Period } from '../../policy/budget.ts';
import { PRESET_NAMES } from '../../policy/policy.ts';
import type { KeyTerms } from '../keys.ts';

const UNITS = { usd: 'Dollars', tokens: 'Tokens' } as const;
const SPANS = { daily: 'a day', monthly: 'a month' } as const;

/** The fields of a key's policy and caps, filled in from its present terms if it has any. */
export function TermFields({ terms }: { readonly terms?: KeyTerms }): VNode {
  return (
    <>
      <label class="field">
        Policy
        <select name="policy">
          {['', ...PRESET_NAMES].map((preset) => (
            <option key={preset} value={preset} ref={preset === terms?.policy ? selectByDefault : null}>
              {preset || "The proxy's"}
            </option>
          ))}
        </select>
      </label>
      <CapFields legend="Caps for the whole key" prefix="key" caps={terms} />
      <CapFields legend="Caps for each person behind it" prefix="user" caps={terms?.perUser} />
    </>
  );
}

/** The terms as the API takes them. An empty field lifts its cap. */
export function termsIn(form: FormData): object {
  const inPeriod = (prefix: string, period: Period): object => ({
    usd: String(form.get(`${prefix}.${period}.usd`)).trim() || 'off',
    tokens: String(form.get(`${prefix}.${period}.tokens`)).trim() || 'off',
  });
  const caps = (prefix: string): object => ({ daily: inPeriod(prefix, 'daily'), monthly: inPeriod(prefix, 'monthly') });
  return { policy: form.get('policy'), ...caps('key'), perUser: caps('user') };
}

/** Unlike the `selected` property, this is not set again by each render, which would undo the person's choice. */
function selectByDefault(option: HTMLOptionElement | null): void {
  if (option) option.defaultSelected = true;
}

function CapFields(props: {
  readonly legend: string;
  readonly prefix: string;
  readonly caps: KeyTerms['perUser'] | undefined;
}): VNode {
  return (
    <fieldset class="caps">
      <legend>{props.legend}</legend>
      {(['usd', 'tokens'] as const).flatMap((unit) =>
        PERIODS.map((period) => (
          <label key={`${period}.${unit}`} class="field">
            {UNITS[unit]} {SPANS[period]}
            <input
              name={`${props.prefix}.${period}.${unit}`}
              defaultValue={String(props.caps?.[period][unit] ?? '')}
              placeholder="No cap"
              autocomplete="off"
            />
          </label>
        )),
      )}
    </fieldset>
  );
}
