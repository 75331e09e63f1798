import { asFields, asObject, asString, type Json } from '../../base/json.ts';
import type { OfferedTool } from '../../guard/actions/types.ts';

/** The tools in one entry of a request's list, in any dialect. A built-in tool has only a type, and a group has tools of its own. */
export function toolsIn(entry: Json, depth = 0): OfferedTool[] {
  const group = entry.tools ?? entry.functiondeclarations ?? entry.function_declarations;
  if (Array.isArray(group)) return depth < 4 ? group.flatMap((each) => toolsIn(asFields(each), depth + 1)) : [];
  const tool = { ...entry, ...asFields(entry.function ?? entry.custom) };
  const name = asString(tool.name ?? tool.type);
  const schema = asObject(tool.parameters ?? tool.input_schema ?? tool.parametersjsonschema);
  const parameters = Object.entries(asObject(schema.properties)).map(([key, parameter]) => [
    key,
    asString(asObject(parameter).description),
  ]);
  return name ? [{ name, description: asString(tool.description), parameters: Object.fromEntries(parameters) }] : [];
}
