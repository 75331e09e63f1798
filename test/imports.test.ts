import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, it } from 'vitest';

/** A folder imports only from itself and those before it, types included. */
const LAYERS = [
  'base',
  'credentials',
  'guard',
  'policy',
  'dialects',
  'config',
  'store',
  'journal',
  'unitares',
  'governor',
  'proxy',
  'operator',
  'hermes',
  'server',
  'run',
  'demo',
  'cli',
  'index.ts',
];
/** The rest of the governor is its own. */
const GOVERNORS_PARTS = /^governor\/(?:decider|phases|loops\/|budgets\/budgets|sessions\/(?:registry|replies))/;
const PURE = ['guard', 'policy', 'dialects'];
const DOES_IO = /^(?:node:(?:fs|net|http|child_process|dns|worker_threads)|undici|fastify|pino)/;

const layerOf = (file: string) => LAYERS.findIndex((layer) => file === layer || file.startsWith(`${layer}/`));
const files = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .map((file) => file.replaceAll('\\', '/'))
  .filter((file) => /\.tsx?$/.test(file));
const imports = files.flatMap((from) =>
  [...readFileSync(`src/${from}`, 'utf8').matchAll(/(?:from |import\(?\s*)'([^']+)'/g)].map(([, name = '']) => ({
    from,
    to: name.startsWith('.') ? posix.join(posix.dirname(from), name) : name,
  })),
);

it('every source file is in a folder that has a place in the order', () => {
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
  expect(imports).toContainEqual({ from: 'server/services.ts', to: 'governor/governor.ts' });
});

it('no folder imports from a later one', () => {
  expect(imports.filter(({ from, to }) => layerOf(to) > layerOf(from))).toEqual([]);
});

it('nothing outside the governor imports its parts', () => {
  expect(imports.filter(({ from, to }) => GOVERNORS_PARTS.test(to) && !from.startsWith('governor/'))).toEqual([]);
});

it('the guard, the rules and the dialects do no I/O', () => {
  expect(imports.filter(({ from, to }) => PURE.includes(LAYERS[layerOf(from)] ?? '') && DOES_IO.test(to))).toEqual([]);
});
