// Node 20 cannot run TypeScript, so the benchmark is compiled into bench/.built first.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

await build({
  absWorkingDir: fileURLToPath(new URL('.', import.meta.url)),
  entryPoints: ['proxy/main.ts', 'proxy/backends.ts', 'proxy/bare-proxy.ts', 'proxy/loopback-only.ts'],
  outdir: '.built',
  bundle: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
});
await import('./.built/main.js');
