// Follows the scripts in a `package.json` or a Makefile, if the agent itself wrote that file.
import { asObject, asString, parseJson } from '../../base/json.ts';
import type { Options } from '../options.ts';
import type { Shell } from '../shell/shell.ts';

const MAKE_RULE = /^([^\s#:=][^:=\n]*):(?!=)(.*)((?:\n(?:\t.*|#.*|$))*)/gm;

export function writtenText(shell: Shell, name: string): string | undefined {
  const text = shell.machine.files.get(shell.path(name));
  return text && shell.machine.meter.payFor(text);
}

export function runPackageScript(shell: Shell, name: string): void {
  const scripts = asObject(asObject(parseJson(writtenText(shell, 'package.json') ?? '')).scripts);
  for (const each of [`pre${name}`, name, `post${name}`]) if (scripts[each]) shell.system(asString(scripts[each]));
}

export function runMakeTargets(shell: Shell, options: Options): void {
  const file = `${options.value('-C --directory') ?? '.'}/${options.value('-f --file') ?? 'Makefile'}`;
  const rules = [...(writtenText(shell, file) ?? '').matchAll(MAKE_RULE)].filter(
    ([, targets]) => !targets?.startsWith('.'),
  );
  if (rules.length === 0 || options.has('-n --dry-run')) return;
  const named = options.operands.filter((operand) => !/=|^\d+$/.test(operand));
  const wordsIn = (text = ''): string[] => text.match(/\S+/g) ?? [];
  // A Set's loop also visits the prerequisites that are added on the way.
  const wanted = new Set(named.length > 0 ? named : wordsIn(rules[0]?.[1]).slice(0, 1));
  for (const target of wanted) {
    shell.machine.meter.spend(rules.length / 4);
    for (const [, , prerequisites, recipe = ''] of rules.filter(([, targets]) => wordsIn(targets).includes(target))) {
      for (const each of wordsIn(prerequisites)) wanted.add(each);
      shell.system(recipe.replace(/^\t[@+-]*/gm, '').replace(/\$\((\w+)\)|\$(\$)/g, '$$$1'));
    }
  }
}
