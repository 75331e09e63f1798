import stringWidth from 'string-width';
import { fit, paint, type Style, terminalWidth } from './terminal.ts';

const GAP = '  ';

export interface Column<Row> {
  readonly title: string;
  readonly text: (row: Row) => string;
  readonly style?: (row: Row) => Style | undefined;
  readonly right?: boolean;
  /** The least width, which leaves room for rows that are printed later. */
  readonly reserve?: number;
  /** The width down to which it may be cut in a narrow terminal. Without this it is never cut. */
  readonly cutTo?: number;
  /** If the table is still too wide after cutting, optional columns are left out, starting from the right. */
  readonly optional?: boolean;
}

interface Sized<Row> extends Column<Row> {
  width: number;
}

/** Sizes columns to fit the terminal and a sample of rows. Control characters in cells are replaced. */
export class Table<Row> {
  readonly #columns: Sized<Row>[];

  constructor(columns: readonly Column<Row>[], sample: readonly Row[]) {
    const sized = columns.map((column): Sized<Row> => {
      const least = Math.max(column.title.length, column.reserve ?? 0);
      return { ...column, width: sample.reduce((most, row) => Math.max(most, stringWidth(column.text(row))), least) };
    });
    const narrowest = ({ width, cutTo = width }: Sized<Row>): number => Math.min(width, cutTo);
    const excess = (widthFor: (column: Sized<Row>) => number): number =>
      sized.reduce((total, column) => total + widthFor(column) + GAP.length, -GAP.length) - terminalWidth();

    while (excess(narrowest) > 0 && sized.some(({ optional }) => optional)) {
      sized.splice(
        sized.findLastIndex(({ optional }) => optional),
        1,
      );
    }
    for (let over = excess(({ width }) => width); over > 0; over--) {
      const [widest] = sized.filter((column) => column.width > narrowest(column)).sort((a, b) => b.width - a.width);
      if (widest) widest.width -= 1;
    }
    this.#columns = sized;
  }

  header(): string {
    return paint(
      this.#columns
        .map((column) => padded(column.title, column))
        .join(GAP)
        .trimEnd(),
      'dim',
    );
  }

  line(row: Row): string {
    const cells = this.#columns.map((column) => {
      const text = fit(column.text(row), column.cutTo === undefined ? Number.POSITIVE_INFINITY : column.width);
      return padded(text, column, column.style?.(row));
    });
    return cells.join(GAP).trimEnd();
  }
}

/** A whole table, with its header. */
export function tableLines<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string[] {
  const table = new Table(columns, rows);
  return [table.header(), ...rows.map((row) => table.line(row))];
}

function padded<Row>(text: string, { width, right }: Sized<Row>, style?: Style): string {
  const padding = ' '.repeat(Math.max(0, width - stringWidth(text)));
  return right ? padding + paint(text, style) : paint(text, style) + padding;
}
