import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchHome } from './support/cli.ts';

const STRICT = {
  strict: true,
  exactOptionalPropertyTypes: true,
  skipLibCheck: false,
  module: 'nodenext',
  target: 'es2022',
  lib: ['es2022'],
  types: ['node'],
  noEmit: true,
};

test("the manual's examples compile in a strict Node project, and a misspelled option does not", () => {
  const project = scratchHome();
  mkdirSync(join(project, 'node_modules'));
  symlinkSync(resolve('.'), join(project, 'node_modules/uhaa-proxy'));
  symlinkSync(resolve('node_modules/@types'), join(project, 'node_modules/@types'));
  const examples = [...readFileSync('docs/library.md', 'utf8').matchAll(/```ts\n(.*?)```/gs)].map(([, code]) => code);
  const files = {
    'package.json': '{"type": "module"}',
    'tsconfig.json': JSON.stringify({ compilerOptions: STRICT }),
    'examples.ts': examples.join(''),
    'typo.ts': "import { startProxy } from 'uhaa-proxy';\nawait startProxy({ mode: 'enforec' });\n",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(project, name), text);

  const tsc = resolve('node_modules/typescript/bin/tsc');
  const { stdout } = spawnSync(process.execPath, [tsc], { cwd: project, encoding: 'utf8' });
  expect(examples).toHaveLength(2);
  expect(stdout.trim().split('\n')).toEqual([expect.stringMatching(/^typo\.ts.*enforec/)]);
});
