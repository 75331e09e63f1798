import { isObject, parseJson } from '../../base/json.ts';
import type { ToolCall } from '../../policy/facts.ts';

/** A piece of a streamed call. Any of its fields may be empty. */
export interface Fragment extends ToolCall {
  readonly index: string | undefined;
}

interface Group {
  readonly index: string;
  id: string;
  name: string;
  /** Whether the arguments so far end in `}`. */
  closed: boolean;
  readonly fragments: Fragment[];
}

/**
 * Assembles one choice's streamed calls. The protocol says to join fragments by index, but some servers omit the index
 * or give every call the same one, and clients work around that in different ways.
 */
export class Fragments {
  readonly #groups: Group[] = [];
  readonly #arrivals: [Group, Fragment][] = [];
  readonly #byIndex = new Map<string, Group>();
  readonly #byId = new Map<string, Group>();

  add(fragment: Fragment): void {
    const index = fragment.index ?? this.#byId.get(fragment.id)?.index ?? this.#arrivals.at(-1)?.[0].index ?? '0';
    let group = this.#continued(fragment, index);
    if (!group) {
      group = { index, id: '', name: '', closed: false, fragments: [] };
      this.#groups.push(group);
    }
    group.id ||= fragment.id;
    group.name ||= fragment.name;
    if (fragment.arguments.trim() !== '') group.closed = fragment.arguments.trimEnd().endsWith('}');
    group.fragments.push(fragment);
    this.#arrivals.push([group, fragment]);
    this.#byIndex.set(index, group);
    if (fragment.id) this.#byId.set(fragment.id, group);
  }

  /** The calls as the server meant them. */
  calls(): ToolCall[] {
    return this.#groups.map((group) => readings(group.fragments)[0] as ToolCall);
  }

  /** The calls as other clients would assemble them: by index alone, by id alone, or without joining names. */
  otherReadings(): ToolCall[] {
    const own = this.#groups.flatMap((group) => readings(group.fragments).slice(1));
    return [...own, ...this.#groups.flatMap(restarted), ...this.#merged('index'), ...this.#merged('id')];
  }

  #continued(fragment: Fragment, index: string): Group | undefined {
    const sameId = this.#byId.get(fragment.id);
    if (sameId?.index === index) return sameId;
    const latest = this.#byIndex.get(index);
    if (!latest) return undefined;
    if (fragment.id && latest.id) return fragment.name || latest.closed ? undefined : latest;
    if (!fragment.name || !latest.name || !latest.closed) return latest;
    return fragment.name !== latest.name || fragment.arguments.startsWith('{') ? undefined : latest;
  }

  /** Merges groups that share an index or an id. Groups that are each valid JSON already are left apart. */
  #merged(key: 'index' | 'id'): ToolCall[] {
    const merges = new Map<string, { groups: Set<Group>; fragments: Fragment[] }>();
    for (const [group, fragment] of this.#arrivals) {
      if (group[key] === '') continue;
      const merge = merges.get(group[key]) ?? { groups: new Set(), fragments: [] };
      merge.groups.add(group);
      merge.fragments.push(fragment);
      merges.set(group[key], merge);
    }
    return [...merges.values()]
      .filter(({ groups }) => groups.size > 1 && ![...groups].every(isWhole))
      .flatMap(({ fragments }) => readings(fragments).slice(-2));
  }
}

function isWhole(group: Group): boolean {
  return parseJson(joinArguments(group.fragments)) !== undefined;
}

/** Some servers send `{}` or a draft, and then the arguments again. Lenient clients take the second version. */
function restarted(group: Group): ToolCall[] {
  const pieces = group.fragments.map((fragment) => fragment.arguments).filter((text) => text !== '');
  if (pieces.length < 2 || isWhole(group)) return [];
  return [pieces.slice(1).join(''), pieces.at(-1) as string]
    .filter((text) => isObject(parseJson(text)))
    .map((text) => ({ id: group.id, name: group.name, arguments: text }));
}

function joinArguments(fragments: readonly Fragment[]): string {
  return fragments.map((fragment) => fragment.arguments).join('');
}

/** Given several names, some clients join them, some keep the first and some the last. */
function readings(fragments: readonly Fragment[]): ToolCall[] {
  const id = fragments.find((fragment) => fragment.id)?.id ?? '';
  const given = fragments.map((fragment) => fragment.name).filter((name) => name !== '');
  const [first = ''] = given;
  const names = given.every((name) => name === first) ? [first] : [given.join(''), first, given.at(-1) as string];
  const text = joinArguments(fragments);
  return names.map((name) => ({ id, name, arguments: text }));
}
