// The building blocks of the schema. Flags, variables and the file's scalars all arrive as text, so one reader
// serves each kind of value wherever it was typed.

import { z } from 'zod';
import { asObject, type Json } from '../base/json.ts';
import { printable } from '../base/text.ts';
import { nearest } from './nearest.ts';

export type Off = false | 'off';

const ON = /^(true|on|yes|enabled?|1)$/i;
const OFF = /^(false|off|no|none|disabled?|unlimited)$/i;

const jsonSchemas = new WeakMap<z.core.$ZodType, Json>();

/** The JSON Schema for editors. It lists only the usual spellings, although the parser accepts more. */
export function jsonSchemaOf(schema: z.core.$ZodType): Json {
  return jsonSchemas.get(schema) ?? {};
}

function described<Schema extends z.ZodType>(json: Json, schema: Schema): Schema {
  jsonSchemas.set(schema, json);
  return schema;
}

/** Text without the spaces and quotes that a shell, an env file or a word processor leaves around it. */
export function tidy(text: string): string {
  return text
    .trim()
    .replace(/^["'“‘](.*)["'”’]$/s, '$1')
    .trim();
}

export function isBlank(value: unknown): boolean {
  return value === undefined || value === null || (typeof value === 'string' && tidy(value) === '');
}

function scalarText(value: unknown): string | undefined {
  return ['string', 'number', 'boolean'].includes(typeof value) ? tidy(String(value)) : undefined;
}

/** Formats a value for an error message. A URL's password, path and query may be secret, so they are left out. */
function show(value: unknown): string {
  if (isBlank(value)) return 'missing';
  const text = scalarText(value);
  if (text === undefined) return Array.isArray(value) ? 'a list' : 'a group of keys';
  if (!/:\/\/|[@?=]/.test(text)) return `"${printable(text, 60)}"`;
  const origin = /^\w+:\/\/[^/?#@=\s]*/.exec(text)?.[0];
  if (origin === undefined || text.includes('@')) return 'not valid';
  return `"${printable(origin, 60)}${origin === text ? '' : '…'}"`;
}

/** A single value. If `read` returns undefined, the value is rejected with an error that ends in "use <fix>". */
export function scalar<Out, In = string>(
  read: (text: string) => Out | undefined,
  fix: string,
  { secret = false } = {},
): z.ZodType<Out, In> {
  const schema = z.custom<In>().transform((value, context) => {
    const text = isBlank(value) ? undefined : scalarText(value);
    const result = text === undefined ? undefined : read(text);
    if (result !== undefined) return result;
    context.addIssue(`is ${secret && text ? 'not valid' : show(value)}; use ${fix}`);
    return z.NEVER;
  });
  return described({ type: ['string', 'number'], description: `Use ${fix}.` }, schema);
}

/** Rewrites what was typed before `schema` sees it. */
function respell<Out, In>(schema: z.ZodType<Out>, rewrite: (value: unknown) => unknown): z.ZodType<Out, In> {
  return z.custom<In>().transform(rewrite).pipe(schema);
}

/** An empty value counts as unset. */
export function optional<Out, In>(schema: z.ZodType<Out, In>): z.ZodOptional<z.ZodType<Out | undefined, In>> {
  const blankable = respell<Out | undefined, In>(schema.optional(), (value) => (isBlank(value) ? undefined : value));
  return described(jsonSchemaOf(schema), blankable.optional());
}

/** `off` reads as null. */
export function orOff<Out, In>(schema: z.ZodType<Out, In>): z.ZodType<Out | null, In | Off> {
  const json = { anyOf: [jsonSchemaOf(schema), { enum: ['off', false] }] };
  return described(
    json,
    respell(schema.nullable(), (value) => (OFF.test(scalarText(value) ?? '') ? null : value)),
  );
}

/** A lone value stands for a group with just `key`: `policy: strict`. */
export function orJust<Out, In>(key: string, schema: z.ZodType<Out, In>): z.ZodType<Out, In | string> {
  const whole = jsonSchemaOf(schema);
  const json = { anyOf: [whole, asObject(whole.properties)[key]] };
  return described(
    json,
    respell(schema, (value) => (typeof value === 'string' ? { [key]: value } : value)),
  );
}

/** A lone item stands for a list of one, `a, b` for a list of two, and a blank value for an empty list. */
export function list<Out, In>(item: z.ZodType<Out, In>): z.ZodType<Out[], readonly In[] | In> {
  const json = { anyOf: [{ type: 'array', items: jsonSchemaOf(item) }, jsonSchemaOf(item)] };
  return described(
    json,
    respell(z.array(item), (value) => {
      if (isBlank(value)) return [];
      if (typeof value === 'string') return value.split(',').filter((part) => !isBlank(part));
      return Array.isArray(value) ? value : [value];
    }),
  );
}

/** Unlike `optional`, this keeps a blank list apart from a missing one: an empty allow list admits nothing. */
export function optionalList<Out, In>(item: z.ZodType<Out, In>): z.ZodOptional<z.ZodType<Out[], readonly In[] | In>> {
  const items = list(item);
  return described(jsonSchemaOf(items), items.optional());
}

/** A group of keys. The error for an unknown key suggests the nearest known one. */
export function group<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const keys = Object.keys(shape);
  const properties = Object.fromEntries(Object.entries(shape).map(([key, member]) => [key, jsonSchemaOf(member)]));
  const required = keys.filter((key) => !(shape[key] instanceof z.ZodOptional));
  return described(
    { type: 'object', properties, required, additionalProperties: false },
    z.strictObject(shape, {
      error: (issue) => {
        if (issue.code !== 'unrecognized_keys') {
          // A plain string in a list of clients is likely to be an API key, so the error must not show it.
          const found = typeof issue.input === 'string' && 'key_env' in shape ? 'a lone value' : show(issue.input);
          return `is ${found}; use "key: value" pairs, such as ${keys.slice(0, 3).join(', ')}`;
        }
        const meant = nearest(issue.keys[0] ?? '', keys);
        return `is not a setting; ${meant ? `did you mean "${meant}"?` : `the keys here are ${keys.join(', ')}`}`;
      },
    }),
  );
}

/** A group whose keys are the user's own names. */
export function table<Out, In>(
  entry: z.ZodType<Out, In>,
  example: string,
): z.ZodType<Record<string, Out>, Record<string, In>> {
  const error = (issue: { input?: unknown }): string => `is ${show(issue.input)}; use entries such as ${example}`;
  return described(
    { type: 'object', additionalProperties: jsonSchemaOf(entry) },
    z.record(z.string(), entry, { error }),
  );
}

export function choice<const Name extends string>(names: readonly Name[]): z.ZodType<Name, Name> {
  return described(
    { enum: names },
    scalar<Name, Name>(
      (text) => names.find((name) => name === text.toLowerCase().replace(/[_\s]+/g, '-')),
      `${names.slice(0, -1).join(', ')} or ${names.at(-1)}`,
    ),
  );
}

export function bounded(
  parse: (text: string) => number | undefined,
  [min, max]: readonly [number, number],
  fix: string,
): z.ZodType<number, number | string> {
  return scalar<number, number | string>((text) => {
    const value = parse(text);
    return value !== undefined && value >= min && value <= max ? value : undefined;
  }, fix);
}

export const toggle = described(
  { enum: [true, false, 'on', 'off', 'yes', 'no'] },
  scalar<boolean, boolean>((text) => {
    if (ON.test(text)) return true;
    return OFF.test(text) || text === '0' ? false : undefined;
  }, 'true or false'),
);

/** `true` and `false` are taken too, as for any switch. */
export const autoOrToggle = described(
  { enum: ['auto', true, false, 'on', 'off'] },
  scalar<'auto' | 'on' | 'off', 'auto' | 'on' | 'off' | boolean>((text) => {
    if (/^auto$/i.test(text)) return 'auto';
    if (ON.test(text)) return 'on';
    return OFF.test(text) ? 'off' : undefined;
  }, 'auto, on or off'),
);

export const path = scalar((text) => (printable(text, 4096) === text ? text : undefined), 'a path, such as ~/data');

export const name = scalar((text) => (printable(text, 200) === text ? text : undefined), 'a name on one line');
