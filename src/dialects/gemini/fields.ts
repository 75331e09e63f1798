// Google's JSON takes each key in camelCase or in snake_case, and one item in place of a list of them.
import { asObject, foldKey, isAbsent, type Json } from '../../base/json.ts';

/** `functionCall` and `function_call` both become `functioncall`. */
export function fieldName(key: string): string {
  return foldKey(key).replaceAll('_', '');
}

export function fieldsOf(value: unknown): Json {
  return Object.fromEntries(Object.entries(asObject(value)).map(([key, member]) => [fieldName(key), member]));
}

export function repeated(value: unknown): readonly unknown[] {
  if (isAbsent(value)) return [];
  return Array.isArray(value) ? value : [value];
}
