// Marks for `gpu-native record` and `serve`. Without GPU_NATIVE_MARKS, nothing is sent.

import { MarkClient } from './marks/client.js';
import { jobFrom, rankFrom } from './marks/identity.js';

export interface OpenSpan extends Disposable {
  end(): void;
}

const client = new MarkClient(() => process.env.GPU_NATIVE_MARKS);
let origin: object | undefined;
let lastId = 0;
let lastStep = 0;
let phaseName: string | undefined;
let phaseSpan: OpenSpan | undefined;

function send(mark: string, fields: object): void {
  if (!process.env.GPU_NATIVE_MARKS) return;
  const { env, pid, ppid } = process;
  origin ??= { job: jobFrom(env, env.RANK ? ppid : pid), pid, rank: rankFrom(env) };
  const t_ns = Number(process.hrtime.bigint());
  client.send({ mark, t_ns, ...fields, ...origin, phase: phaseName });
}

/** Begins a span. Call `end()` on it, or declare it with `using`. */
export function begin(name: string): OpenSpan {
  const fields = { name: String(name), id: ++lastId };
  let open = true;
  const end = () => {
    if (open) send('end', fields);
    open = false;
  };
  send('begin', fields);
  return { end, [Symbol.dispose]: end };
}

/** Runs `work` in a span, which lasts until a promise that it returns has settled. */
export function span<Result>(name: string, work: () => Result): Result {
  const { end } = begin(name);
  let pending = false;
  try {
    const result = work();
    pending = result instanceof Promise;
    return result instanceof Promise ? (result.finally(end) as Result) : result;
  } finally {
    if (!pending) end();
  }
}

/** Marks the end of a training step. The default number is one more than the last. */
export function step(number: number = lastStep + 1): void {
  lastStep = Number(number);
  send('step', { step: lastStep });
}

export function instant(name: string): void {
  send('instant', { name: String(name) });
}

/** Names what follows, such as `eval`, until the next call. A phase is also a span. */
export function phase(name?: string): void {
  phaseSpan?.end();
  phaseName = name === undefined ? undefined : String(name).slice(0, 200);
  phaseSpan = phaseName === undefined ? undefined : begin(phaseName);
}

/** Resolves once the marks so far have been sent or given up. Needed only before `process.exit()`. */
export async function flush(): Promise<void> {
  await client.flush();
}
