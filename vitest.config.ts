import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    // A *.suite.ts needs something besides Node. Each has its own script: `vitest run --mode suite test/its-folder`.
    include: [`test/**/*.${mode}.ts`],
    globalSetup: ['test/support/build.ts'],
    // Most tests spend their time waiting on sockets and child processes.
    maxWorkers: mode === 'suite' ? undefined : '100%',
    testTimeout: 30_000,
    hookTimeout: 30_000,
    expect: { poll: { timeout: 10_000, interval: 20 } },
  },
}));
