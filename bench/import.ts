import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { median, type Result, root, scratchFolder, startMs } from './measure.js';

const STARTS = 31;

export async function* importTime(): AsyncIterable<Result> {
  using folder = scratchFolder();
  for (const [extension, statement] of [
    ['mjs', `await import('${root}/dist/index.js')`],
    ['cjs', `require('${root}/dist/index.cjs')`],
  ]) {
    // Timed inside the process, where the noise of starting it does not drown the figure.
    const script = join(folder.path, `import.${extension}`);
    writeFileSync(
      script,
      `const before = performance.now(); ${statement}; const ms = performance.now() - before; console.log(ms);`,
    );
    const turns = Array.from({ length: STARTS }, () => ({
      ours: Number(execFileSync(process.execPath, [script], { env: {} })),
      bare: startMs(['-e', '0']),
    }));
    const [ours, bare] = [
      median(turns.map((turn) => turn.ours)),
      median(turns.map((turn) => turn.bare)),
    ];
    yield {
      name: `import from .${extension}: time / node -e 0`,
      value: ours / bare,
      atMost: 0.5,
      detail: `${ours.toFixed(1)} ms and ${bare.toFixed(1)} ms`,
    };
  }
}
