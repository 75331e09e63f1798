// Bundles the guard hook into one file, which `uhaa hook hermes install` copies, and packs the Python plugin.
import { cpSync, readFileSync } from 'node:fs';
import { build } from 'esbuild';

const notices = ['acorn', 'unbash'].map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`)}`);

await build({
  entryPoints: ['src/hermes/hook/main.ts'],
  outfile: 'dist/hermes/uhaa-hook.cjs',
  bundle: true,
  minify: true,
  platform: 'node',
  format: 'cjs',
  target: 'node20',
  banner: {
    js: `/* The guard hook of uhaa-proxy (Apache-2.0). It includes:\n\n${notices.join('\n')}*/`,
  },
});

for (const file of ['__init__.py', 'plugin.yaml']) {
  cpSync(`src/hermes/plugin/${file}`, `dist/hermes/plugin/${file}`);
}
