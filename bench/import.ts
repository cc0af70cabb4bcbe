import { execFileSync } from 'node:child_process';
import { median, type Result, root, startMs } from './measure.js';

const STARTS = 31;

/** Timed inside the process, where the noise of starting it does not drown the figure. */
function importMs(type: string, statement: string): number {
  const script = `const before = performance.now(); ${statement}; const ms = performance.now() - before; console.log(ms)`;
  const args = [`--input-type=${type}`, '-e', script];
  return Number(execFileSync(process.execPath, args, { env: {}, cwd: root }));
}

export async function* importTime(): AsyncIterable<Result> {
  for (const [type, statement] of [
    ['module', "await import('gpu-native')"],
    ['commonjs', "require('./dist/index.cjs')"],
  ] as const) {
    const turns = Array.from({ length: STARTS }, () => ({
      ours: importMs(type, statement),
      bare: startMs(['-e', '0']),
    }));
    const [ours, bare] = [
      median(turns.map((turn) => turn.ours)),
      median(turns.map((turn) => turn.bare)),
    ];
    yield {
      name: `import (${type}): time / node -e 0`,
      value: ours / bare,
      atMost: 0.5,
      detail: `${ours.toFixed(1)} ms and ${bare.toFixed(1)} ms`,
    };
  }
}
