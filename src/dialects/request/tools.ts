import { asFields, asObject, asString, type Json } from '../../base/json.ts';
import type { OfferedTool } from '../../guard/actions/types.ts';

/** An offered tool, with the details needed to write a call of it. */
export interface ListedTool extends OfferedTool {
  /** `function`, `custom`, or the type of a built-in tool. */
  readonly type: string;
  readonly namespace: string | undefined;
  readonly schema: Json;
}

/** The tools in one entry of a request's list, in any dialect. A built-in tool has only a type, and a group has tools of its own. */
export function toolsIn(entry: Json, depth = 0, namespace?: string): ListedTool[] {
  const group = entry.tools ?? entry.functiondeclarations ?? entry.function_declarations;
  if (Array.isArray(group)) {
    const own = entry.type === 'namespace' ? asString(entry.name) : namespace;
    return depth < 4 ? group.flatMap((each) => toolsIn(asFields(each), depth + 1, own)) : [];
  }
  const tool = { ...entry, ...asFields(entry.function ?? entry.custom) };
  const name = asString(tool.name ?? tool.type);
  const schema = asObject(tool.parameters ?? tool.input_schema ?? tool.parametersjsonschema);
  const described = Object.entries(asObject(schema.properties)).map(([key, parameter]) => [
    key,
    asString(asObject(parameter).description),
  ]);
  const parameters = Object.fromEntries(described);
  const isRunByServer = asString(asObject(tool.environment).type).startsWith('container');
  const type = isRunByServer ? 'hosted' : asString(entry.type) || 'function';
  return name ? [{ name, description: asString(tool.description), parameters, type, namespace, schema }] : [];
}
