import { afterEach, describe, expect, it, vi } from 'vitest';
import { type Column, Table } from '../../src/cli/table.ts';

const COLUMNS: Column<string[]>[] = [
  { title: 'ID', text: (row) => row[0], style: () => 'red' },
  { title: 'NAME', text: (row) => row[1], cutTo: 20 },
  { title: 'MODEL', text: (row) => row[2], optional: true },
];
const ROW = ['k3f9a2c71b0e', '夜'.repeat(20), 'qwen3:8b'];

function lineIn(terminal: { columns: number; isTTY: boolean }, env: Record<string, string> = {}) {
  vi.stubGlobal('process', { ...process, stdout: terminal, env });
  return new Table(COLUMNS, [ROW]).line(ROW);
}

afterEach(() => vi.unstubAllGlobals());

describe('a table', () => {
  it('cuts a column to fit, counting wide characters twice, before it leaves one out', () => {
    expect(lineIn({ columns: 45, isTTY: false })).toBe(`k3f9a2c71b0e  ${'夜'.repeat(10)}…  qwen3:8b`);
    expect(lineIn({ columns: 41, isTTY: false })).toBe(`k3f9a2c71b0e  ${'夜'.repeat(13)}…`);
  });

  it('is coloured in a terminal, unless NO_COLOR is set', () => {
    expect(lineIn({ columns: 80, isTTY: true })).toContain('\x1b[31mk3f9a2c71b0e\x1b[39m');
    expect(lineIn({ columns: 80, isTTY: true }, { NO_COLOR: '1' })).not.toContain('\x1b');
  });
});
