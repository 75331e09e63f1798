import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { buildWhenNeeded } from './test/support/build.ts';

// The mode chooses the files: *.test.ts by default, *.system.ts for `--mode system` and *.suite.ts for `--mode suite`.
// docs/development.md says which tests go where.
export default defineConfig(({ mode }) => ({
  plugins: [buildWhenNeeded()],
  test: {
    include: [`test/**/*.${mode}.ts`],
    // Loading the source costs about a second, so the files that one worker runs share it.
    isolate: mode === 'suite',
    setupFiles: ['test/support/setup.ts'],
    restoreMocks: true,
    unstubEnvs: true,
    unstubGlobals: true,
    // Most tests spend their time waiting on sockets and child processes.
    maxWorkers: mode === 'suite' ? undefined : availableParallelism() + 1,
    testTimeout: 30_000,
    hookTimeout: 30_000,
    expect: { poll: { timeout: 10_000, interval: 20 } },
  },
}));
