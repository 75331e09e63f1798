import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    // Suites named *.suite.ts need something besides Node, and each has its own command.
    include: ['test/**/*.test.ts'],
    testTimeout: 30_000,
    hookTimeout: 30_000,
    expect: { poll: { timeout: 10_000, interval: 20 } },
  },
});
