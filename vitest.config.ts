import { defineConfig } from 'vitest/config';

const project = (name: string, include: string[], exclude: string[] = []) => ({
  test: {
    name,
    include,
    exclude,
    // Generous, because a shared machine can stall. No test asserts how fast anything is.
    testTimeout: 60_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
  },
});

export default defineConfig({
  test: {
    projects: [
      project('default', ['test/**/*.test.ts'], ['test/real/**', 'test/gpu/**']),
      project('real', ['test/real/*.test.ts']),
      project('gpu', ['test/gpu/*.test.ts']),
    ],
  },
});
