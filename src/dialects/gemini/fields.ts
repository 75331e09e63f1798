// Google's JSON accepts each key in camelCase or snake_case, and a single item in place of a list.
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
