import { afterAll, vi } from 'vitest';

vi.mock('node:worker_threads', async (original) => {
  if (import.meta.env.MODE !== 'test') return original();
  return { ...(await original()), Worker: (await import('./sqlite-threads.ts')).WorkerWithReuse };
});

// Test files share a process, so none may leave its fake clock to the next.
afterAll(() => void vi.useRealTimers());
