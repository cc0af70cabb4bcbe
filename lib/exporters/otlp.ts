import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import type { Config } from '../config/settings.js';
import { messageOf } from '../core/errors.js';
import type { Frame, FrameData } from '../core/frame.js';
import { packageRoot } from '../core/package.js';
import type { Plan } from '../core/plan.js';
import type { Exporter, ExportSource } from './exporter.js';

export interface OtlpTarget {
  readonly protocol: Config['otlpProtocol'];
  readonly url: string;
}

export interface OtlpJob {
  /** The plan's layouts, if they differ from those of the last job. */
  readonly layouts?: readonly string[];
  readonly data: FrameData;
}

/** The worker answers once when it is ready, and once for each job. */
export interface OtlpOutcome {
  readonly failure: string | undefined;
  readonly warnings: readonly string[];
}

// Soon enough to show a wrong endpoint at once, and late enough for CPU utilization to exist.
const FIRST_EXPORT_MS = 1000;
// At the end, an export that takes longer is abandoned for one with the latest values.
const STALLED_MS = 1500;

function targetOf({
  otlpProtocol: protocol,
  otlpEndpoint,
  otlpMetricsEndpoint,
}: Config): OtlpTarget {
  if (protocol === 'grpc')
    return { protocol, url: otlpMetricsEndpoint ?? otlpEndpoint ?? 'http://localhost:4317' };
  const endpoint = otlpMetricsEndpoint ?? otlpEndpoint ?? 'http://localhost:4318';
  if (!/^https?:/.test(endpoint))
    throw new Error(`an endpoint for ${protocol} must begin with http:// or https://`);
  const url = new URL(endpoint);
  if (!otlpMetricsEndpoint) url.pathname = `${url.pathname.replace(/\/$/, '')}/v1/metrics`;
  return { protocol, url: url.href };
}

/** A worker thread that takes one frame at a time. */
class Sender {
  readonly #worker: Worker;
  #plan: Plan | undefined;
  ended = false;

  constructor(
    target: OtlpTarget,
    readonly source: ExportSource,
  ) {
    this.#worker = new Worker(join(packageRoot(), 'dist', 'otlp-worker.js'), {
      workerData: target,
      // Otherwise V8 lets this heap grow by tens of megabytes before it collects.
      resourceLimits: { maxYoungGenerationSizeMb: 1, maxOldGenerationSizeMb: 512 },
    });
    this.#worker.on('error', () => {
      this.ended = true;
    });
  }

  /** Rejects if the worker fails. */
  async nextOutcome(): Promise<OtlpOutcome> {
    const [outcome] = (await once(this.#worker, 'message')) as [OtlpOutcome];
    for (const warning of outcome.warnings) this.source.warn(warning);
    return outcome;
  }

  send({ plan, data }: Frame): Promise<OtlpOutcome> {
    const job: OtlpJob =
      plan === this.#plan ? { data } : { data, layouts: plan.layouts.map(({ json }) => json) };
    this.#plan = plan;
    this.#worker.postMessage(job);
    return this.nextOutcome();
  }

  async stop(): Promise<void> {
    this.ended = true;
    await this.#worker.terminate();
  }
}

async function startSender(target: OtlpTarget, source: ExportSource): Promise<Sender> {
  const sender = new Sender(target, source);
  await sender.nextOutcome();
  return sender;
}

export async function startOtlp(source: ExportSource, config: Config): Promise<Exporter> {
  const target = targetOf(config);
  let sender = await startSender(target, source);
  let inFlight: Promise<void> | undefined;

  async function exportOnce(): Promise<void> {
    try {
      if (sender.ended) sender = await startSender(target, source);
      source.report((await sender.send(await source.read())).failure);
    } catch (error) {
      source.report(messageOf(error));
    }
  }

  // Values are cumulative, so a turn that is skipped behind a slow export loses only resolution.
  function tick(): void {
    inFlight ??= exportOnce().finally(() => {
      inFlight = undefined;
    });
  }

  const interval = setInterval(tick, config.exportIntervalMs);
  const first =
    config.exportIntervalMs > FIRST_EXPORT_MS ? setTimeout(tick, FIRST_EXPORT_MS) : undefined;
  return {
    target: target.url.replace(/\/\/[^/]*@/, '//').replace(/\?.*/, ''),
    async close() {
      clearInterval(interval);
      clearTimeout(first);
      if (await Promise.race([inFlight, sleep(STALLED_MS, true)])) await sender.stop();
      await exportOnce();
      await sender.stop();
    },
  };
}
