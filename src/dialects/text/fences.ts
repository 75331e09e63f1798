import type { ToolCall } from '../../policy/facts.ts';
import { callWithText, type Language, languageOf, type TextForm } from './form.ts';

/** A block with no tag is treated as shell, as SWE-agent treats it. */
export type FenceKind = Language | 'untagged';

interface Fence {
  readonly start: number;
  readonly ticks: number;
  /** Undefined where the tag names nothing that runs, as `json` does. */
  readonly kind: FenceKind | undefined;
  /** Where its tag ends. */
  readonly end: number;
  readonly line: number;
  /** Undefined unless it begins its line. */
  readonly indent: number | undefined;
  readonly endsLine: boolean;
}

const FENCE = /(`{3,})(?:[ \t]{0,4}([\w+-]{1,40}))?(?=([ \t\r]*(?:\n|$))?)/g;

/** Blocks between three backticks, of the kinds that a client runs. */
export function fenced(kinds: readonly FenceKind[]): TextForm {
  return { marks: ['```'], calls: (text) => blocksIn(text, kinds).map(callOf) };
}

/** The kinds of all the blocks in a text. */
export function fenceKindsIn(text: string): FenceKind[] {
  return [...new Set(blocksIn(text).map(([kind]) => kind))];
}

function callOf([kind, body]: [FenceKind, string]): ToolCall {
  return callWithText(kind === 'untagged' ? 'bash' : kind, body);
}

/** A block nested in one that is not executed counts too, because most clients search with a single pattern. */
function blocksIn(text: string, kinds?: readonly FenceKind[]): [FenceKind, string][] {
  const blocks: [FenceKind, string][] = [];
  const fences = fencesIn(text);
  let isInOther = false;
  for (let at = 0; at < fences.length; at++) {
    const opening = fences[at] as Fence;
    const { kind } = opening;
    const isInline = fences[at + 1]?.line === opening.line;
    if (!isInline && !opening.endsLine && opening.indent === undefined) continue;
    if (isInOther && kind === 'untagged') isInOther = false;
    else if (kind && (kinds?.includes(kind) ?? true)) {
      at = isInline ? at + 1 : closingOf(fences, at);
      const body = text.slice(opening.end, fences[at]?.start).trim();
      if (body !== '') blocks.push([kind, body.endsWith('```') ? body.slice(0, -3) : body]);
    } else if (isInline) {
      // In "```rm -rf x```", what looks like a tag is the command's first word.
      const body = text.slice(opening.start + opening.ticks, fences[++at]?.start);
      if (kinds?.includes('untagged')) blocks.push(['untagged', body]);
    } else isInOther = true;
  }
  return blocks;
}

/** Finds the fence that closes a block. It counts nesting, since a here-document may hold blocks of its own. */
function closingOf(fences: readonly Fence[], from: number): number {
  const opening = fences[from] as Fence;
  let depth = 1;
  for (let at = from + 1; at < fences.length; at++) {
    const { indent, ticks, kind } = fences[at] as Fence;
    if (indent === undefined || indent > (opening.indent ?? 0) || ticks < opening.ticks) continue;
    depth += kind === 'untagged' || !fences[at]?.endsLine ? -1 : 1;
    if (depth === 0) return at;
  }
  return fences.length;
}

function fencesIn(text: string): Fence[] {
  const fences: Fence[] = [];
  let lineStart = 0;
  let searched = 0;
  for (const { 0: whole, 1: ticks = '', 2: tag, 3: lineEnd, index: start } of text.matchAll(FENCE)) {
    const before = text.slice(searched, start);
    const newline = before.lastIndexOf('\n');
    if (newline >= 0) lineStart = searched + newline + 1;
    const beginsLine = lineStart >= searched && before.slice(newline + 1).trim() === '';
    searched = start + whole.length;
    fences.push({
      start,
      ticks: ticks.length,
      kind: tag ? languageOf(tag) : 'untagged',
      end: searched,
      line: lineStart,
      indent: beginsLine ? start - lineStart : undefined,
      endsLine: lineEnd !== undefined,
    });
  }
  return fences;
}
