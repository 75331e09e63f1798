/** The edit distance between two words. Swapping two adjacent letters counts as one edit. */
function distance(from: string, to: string): number {
  const rows = [Array.from({ length: to.length + 1 }, (_, column) => column)];
  const cost = (row: number, column: number): number => rows[row]?.[column] ?? Number.POSITIVE_INFINITY;
  for (let row = 1; row <= from.length; row++) {
    const costs = [row];
    rows.push(costs);
    for (let column = 1; column <= to.length; column++) {
      const swapped = from[row - 1] === to[column - 2] && from[row - 2] === to[column - 1];
      costs.push(
        Math.min(
          cost(row - 1, column) + 1,
          cost(row, column - 1) + 1,
          cost(row - 1, column - 1) + (from[row - 1] === to[column - 1] ? 0 : 1),
          swapped ? cost(row - 2, column - 2) + 1 : Number.POSITIVE_INFINITY,
        ),
      );
    }
  }
  return cost(from.length, to.length);
}

/** The name that a mistyped word was probably meant to be, if any is close. */
export function nearest(word: string, names: readonly string[]): string | undefined {
  const typed = word.slice(0, 40).toLowerCase();
  const [best] = names
    .map((name) => ({ name, edits: distance(typed, name) }))
    .filter(({ name, edits }) => edits <= Math.ceil(name.length / 3) || contains(typed, name) || contains(name, typed))
    .sort((a, b) => a.edits - b.edits);
  return best?.name;
}

function contains(whole: string, part: string): boolean {
  return part.length >= 3 && whole.includes(part);
}
