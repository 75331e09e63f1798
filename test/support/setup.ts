import { afterAll, vi } from 'vitest';

// Test files share a process, so none may leave its fake clock to the next.
afterAll(() => void vi.useRealTimers());
