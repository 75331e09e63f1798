// Bundles the console's browser code into dist/console/, with the licences of the libraries that it takes in.
import { readFileSync } from 'node:fs';
import { build } from 'esbuild';

const notices = ['preact', 'uplot'].map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`);

await build({
  entryPoints: ['src/operator/console/main.tsx'],
  outdir: 'dist/console',
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox120', 'safari17.5'],
  banner: { js: `/*!\n${notices.join('\n').replaceAll('\r', '')}*/` },
  logLevel: 'warning',
});
