import { Lru } from '../../base/lru.ts';
import { pacer } from '../../base/pace.ts';
import { findCredentials } from '../../credentials/find.ts';
import type { Found } from '../../credentials/formats.ts';
import type { Masks } from '../../credentials/masks.ts';
import { kindOfName } from '../../credentials/names.ts';
import { type Text, textsIn } from '../json/texts.ts';
import type { Body } from './body.ts';
import type { Edit } from './edits.ts';
import { BLOCK_BYTES } from './prefixes.ts';

/** A top-level member of the body, or one item of such a member. */
interface Part {
  readonly member: string;
  readonly memberStart: number;
  readonly start: number;
  readonly end: number;
}

/** The result of searching an earlier request for credentials. It holds no credential itself. */
interface Searched {
  /** Where the parts that held a credential start. */
  readonly suspects: readonly number[];
  /** The bytes after the request's last whole block. They are kept only if no credential was found. */
  readonly tail?: Buffer;
}

/**
 * These members are for the provider and not the model. The provider may need their credentials, so they are not
 * masked.
 */
const FOR_PROVIDER = /^(?:model|mcp_servers|data_sources|(?:extra_)?headers|provider|(?:client_)?metadata)$/i;
/** In a list of tools, only these keys are masked. The others, such as an MCP server's token, are for the provider. */
const READ_IN_TOOLS = /^(?:description|default|examples?)$/;
const IDENTIFIER = /^(?:type|role|id|(?:call|tool_call|tool_use)_id)$/;
const SHORTEST_TEXT = 6;
/** A longer text is searched a window at a time, so that other requests are served in between. */
const WINDOW = { length: 128 * 1024, overlap: 16 * 1024 };
/** A client may change its last few messages, as when it moves a mark for the prompt cache. */
const BLOCKS_REMEMBERED = 3;
const MOST_SUSPECTS = 1000;
const COMPARED_AT_ONCE = 512;

/**
 * Keyed by the digest of all the bytes up to a block's end. An agent resends its history, which need not be searched
 * again.
 */
const searched = new Lru<Searched>(512);

/** The edits that replace each credential in a request's text by its placeholder. */
export async function maskingEdits(body: Body, masks: Masks): Promise<Edit[]> {
  const pace = pacer();
  const { knownTo, suspects } = knownOf(body);
  const parts = partsOf(body);
  const findings = new Map<number, Found[]>();
  const holding: number[] = [];
  // A list that is now read item by item may have been read as one part before.
  const isSuspect = ({ start, memberStart }: Part): boolean => suspects.has(start) || suspects.has(memberStart);
  for (const part of parts.filter((each) => each.end > knownTo || isSuspect(each))) {
    for (const { start, key, content } of contentsOf(body, part)) {
      const found: Found[] = [];
      for (let from = 0; from < content.length; from += WINDOW.length) {
        for (const each of findInWindow(content, key, from))
          if (each.start >= (found.at(-1)?.end ?? 0)) found.push(each);
        await pace();
      }
      if (found.length === 0) continue;
      masks.learn(content, found);
      findings.set(start, found);
      if (holding.at(-1) !== part.start) holding.push(part.start);
    }
  }
  remember(body, holding);

  // A value that was found in one place is masked in every place.
  const edits: Edit[] = [];
  for (const part of masks.isEmpty ? [] : parts) {
    for (const { start, end, content } of contentsOf(body, part)) {
      const masked = masks.apply(content, findings.get(start));
      if (masked !== content) edits.push({ start, end, text: JSON.stringify(masked) });
      await pace();
    }
  }
  return edits;
}

function partsOf({ outline }: Body): Part[] {
  const parts: Part[] = [];
  for (const { key: member, start, end, itemCount, itemSpans } of [...outline.members.values()].flat()) {
    if (FOR_PROVIDER.test(member) || kindOfName(member)) continue;
    const spans = itemCount > 0 && itemSpans.length === 2 * itemCount ? itemSpans : [start, end];
    for (let at = 0; at < spans.length; at += 2)
      parts.push({ member, memberStart: start, start: spans[at] ?? 0, end: spans[at + 1] ?? 0 });
  }
  return parts;
}

function* contentsOf({ bytes }: Body, part: Part): Iterable<Pick<Text, 'start' | 'end' | 'key'> & { content: string }> {
  const json = bytes.subarray(part.start, part.end);
  for (const { start, end, key } of textsIn(json, 'request') ?? []) {
    const isRead = part.member === 'tools' ? READ_IN_TOOLS.test(key) : !IDENTIFIER.test(key);
    if (!isRead || end - start - '""'.length < SHORTEST_TEXT) continue;
    const content: string = JSON.parse(json.toString('utf8', start, end));
    yield { start: part.start + start, end: part.start + end, key, content };
  }
}

/** The credentials that start in the window. The JSON key is evidence too, as in `{"password": "…"}`. */
function findInWindow(content: string, key: string, from: number): Found[] {
  const isNamed = content.length < WINDOW.overlap && kindOfName(key) !== undefined;
  const lead = isNamed ? `${key}: "` : '';
  const offset = Math.max(0, from - WINDOW.overlap);
  const window = content.slice(offset, from + WINDOW.length + WINDOW.overlap);
  const shift = offset - lead.length;
  return findCredentials(isNamed ? `${lead}${window}"` : window)
    .map((found) => ({ ...found, start: found.start + shift, end: Math.min(found.end + shift, content.length) }))
    .filter(({ start }) => start >= from && start < from + WINDOW.length);
}

/** How far these bytes are the same as those of a request that was searched before. */
function knownOf({ bytes, outline: { digests } }: Body): { knownTo: number; suspects: ReadonlySet<number> } {
  const blocks = digests.findLastIndex((digest) => searched.get(digest)) + 1;
  const { suspects = [], tail = Buffer.alloc(0) } = searched.get(digests[blocks - 1] ?? '') ?? {};
  const rest = bytes.subarray(blocks * BLOCK_BYTES);
  let same = 0;
  const isSame = (end: number): boolean =>
    end <= Math.min(tail.length, rest.length) && tail.compare(rest, same, end, same, end) === 0;
  while (isSame(same + COMPARED_AT_ONCE)) same += COMPARED_AT_ONCE;
  return { knownTo: blocks * BLOCK_BYTES + same, suspects: new Set(suspects) };
}

function remember({ bytes, outline: { digests, fault } }: Body, suspects: readonly number[]): void {
  const last = digests.at(-1);
  if (last === undefined || fault || suspects.length > MOST_SUSPECTS) return;
  for (const digest of digests.slice(-BLOCKS_REMEMBERED)) searched.set(digest, { suspects });
  if (suspects.length === 0)
    searched.set(last, { suspects, tail: Buffer.from(bytes.subarray(digests.length * BLOCK_BYTES)) });
}
