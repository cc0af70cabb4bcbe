// One recording, from its folder to its last flush. Whatever fails in it is told and then done without.

import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Config } from '../config/settings.js';
import { clockOffset, monotonicMs } from '../core/clock.js';
import { messageOf, systemMessage } from '../core/errors.js';
import { version } from '../core/package.js';
import type { Replay } from '../core/replay.js';
import { describeResource } from '../core/resource.js';
import type { MarkSink } from '../marks/pairing.js';
import type { SkipReason } from '../marks/protocol.js';
import { LONGEST_SOCKET_PATH, listenForMarks, type MarkServer } from '../marks/server.js';
import { EVENTS, FORMAT, MANIFEST, type Manifest, SAMPLES, VERSION } from './format.js';
import { Sampling, type SamplingOptions } from './sampling.js';
import { EnergyTally } from './tally.js';
import { claimFolder, RecordingWriter } from './writer.js';

const FLUSH_MS = 500;
// For the last marks to arrive, and the driver's last buffered samples.
const TRAIL_MS = 150;
const DISK_PATIENCE_MS = 10_000;

export interface SidecarOptions extends Pick<SamplingOptions, 'hz' | 'metrics' | 'env' | 'warn'> {
  readonly output: string | undefined;
  readonly subject: Pick<Manifest, 'command' | 'pid'>;
}

export interface Outcome {
  readonly folder: string;
  readonly seconds: number;
  readonly gpus: number;
  readonly joules: number | undefined;
  readonly rows: number;
  readonly lost: number;
  readonly marks: number;
  readonly skippedMarks: number;
}

export class Sidecar {
  /** Set once nothing more can be recorded. */
  failure: string | undefined;
  readonly failed: Promise<void>;
  marksPath: string | undefined;
  readonly #clockOffset = clockOffset();
  readonly #tally = new EnergyTally();
  readonly #skipped = new Map<SkipReason, number>();
  readonly #counts = { marks: 0, skippedMarks: 0 };
  #announceFailure = () => {};
  #writer: RecordingWriter | undefined;
  #sampling: Sampling | undefined;
  #server: MarkServer | undefined;
  #privateFolder: string | undefined;
  #folderExisted = false;
  #timer: NodeJS.Timeout | undefined;
  #manifest: Manifest | undefined;
  #endTime: number | undefined;
  #stopping: Promise<void> | undefined;

  constructor(private readonly options: SidecarOptions) {
    this.failed = new Promise((resolve) => {
      this.#announceFailure = resolve;
    });
  }

  async start(config: Config, replay: Replay | undefined): Promise<void> {
    const { output, hz, subject, warn } = this.options;
    this.#sampling = await Sampling.start(config, replay, {
      ...this.options,
      clockOffset: this.#clockOffset,
      onEvent: (event) => {
        this.#writer?.event({ ...event, time: event.time - clockOffset() + this.#clockOffset });
        if (event.severity !== 'info' && event.attributes.feature !== 'vendor_metrics')
          warn(event.message);
      },
    }).catch((error) => void warn(`nothing is sampled: ${messageOf(error)}`));
    this.#folderExisted = output !== undefined && existsSync(output);
    try {
      this.#writer = new RecordingWriter(claimFolder(output), (message) => this.fail(message));
    } catch (error) {
      return this.fail(`cannot create ${output ?? 'a folder here'}: ${systemMessage(error)}`);
    }
    this.#manifest = {
      format: FORMAT,
      version: VERSION,
      generator: `gpu-native ${version}`,
      startTime: this.#now(),
      clockOffset: this.#clockOffset,
      hz,
      resource: describeResource(config, replay?.label),
      gpus: this.#sampling?.gpus ?? [],
      ...subject,
    };
    this.#writer.manifest(this.#manifest);
    this.#timer = setInterval(() => this.#flush(), FLUSH_MS);
    await this.#listen(config.marks);
  }

  follow(pid: number): void {
    if (!this.#stopping) this.#sampling?.follow(pid);
  }

  fail(message: string): void {
    if (this.failure !== undefined) return;
    this.failure = message;
    this.options.warn(`recording has stopped: ${message}`);
    this.#endTime ??= this.#now();
    this.#release();
    this.#announceFailure();
  }

  /** Ends the recording, and adds what is known of the command's end, even if that comes later. */
  async stop(ending: Pick<Manifest, 'exit' | 'cpuSeconds'> = {}): Promise<void> {
    const early = this.#stopping !== undefined;
    this.#stopping ??= this.#finish().catch((error) => this.fail(messageOf(error)));
    await this.#stopping;
    if (!this.#writer || !this.#manifest || this.failure) return;
    const { rows } = this.#writer;
    const gpus = this.#sampling?.gpus ?? [];
    // The CPU time would include what was not recorded.
    const known = early ? { exit: ending.exit } : ending;
    this.#writer.manifest({ ...this.#manifest, gpus, endTime: this.#endTime, rows, ...known });
    if (await Promise.race([this.#writer.idle(), sleep(DISK_PATIENCE_MS, 'late')]))
      this.fail('the disk does not answer');
  }

  /** For a recording of a command that could not be started. */
  async discard(): Promise<void> {
    await this.stop();
    if (!this.#writer) return;
    const { folder } = this.#writer;
    const ours = this.#folderExisted
      ? [MANIFEST, EVENTS, SAMPLES].map((name) => join(folder, name))
      : [folder];
    for (const path of ours) rmSync(path, { recursive: true, force: true });
  }

  outcome(): Outcome | undefined {
    if (!this.#writer || !this.#manifest) return undefined;
    const { folder, rows, lost } = this.#writer;
    const seconds = ((this.#endTime ?? this.#now()) - this.#manifest.startTime) / 1e3;
    const gpus = this.#sampling?.gpus.length ?? 0;
    return { folder, seconds, gpus, joules: this.#tally.joules, rows, lost, ...this.#counts };
  }

  #now(): number {
    return monotonicMs() + this.#clockOffset;
  }

  async #finish(): Promise<void> {
    if (!this.#writer || this.failure) return;
    this.#endTime = this.#now();
    await sleep(TRAIL_MS);
    this.#release();
    this.#flush();
    this.#writer.closeFiles();
  }

  #release(): void {
    clearInterval(this.#timer);
    this.#server?.close();
    this.#sampling?.stop();
    if (this.#privateFolder) rmSync(this.#privateFolder, { recursive: true, force: true });
  }

  #flush(): void {
    const writer = this.#writer!;
    this.#sampling?.drain((feed, segment) => {
      writer.samples(feed, segment);
      this.#tally.add(segment, feed, this.#manifest!.startTime, this.#endTime);
    });
    for (const [reason, count] of this.#skipped)
      writer.event({ type: 'skipped', time: this.#now(), reason, count });
    this.#skipped.clear();
    writer.flush();
  }

  /** On the given socket, or else on a private one if there is a command to tell its name. */
  async #listen(given: string | undefined): Promise<void> {
    const listenOn = async (path: () => string) => {
      try {
        const socket = path();
        this.#server = await listenForMarks(socket, this.#sink());
        this.marksPath = resolve(socket);
      } catch (error) {
        this.options.warn(messageOf(error));
      }
    };
    if (given) await listenOn(() => given);
    if (this.#server || !this.options.subject.command) return;
    await listenOn(() => {
      const fits = Buffer.byteLength(tmpdir()) < LONGEST_SOCKET_PATH - 30;
      this.#privateFolder = mkdtempSync(join(fits ? tmpdir() : '/tmp', 'gpu-native-'));
      return join(this.#privateFolder, 'marks');
    });
    if (given && this.#server)
      this.options.warn("the command's marks go to a private socket instead");
  }

  #sink(): MarkSink {
    const writer = this.#writer!;
    return {
      mark: (mark, connection) => {
        this.#counts.marks++;
        writer.event({ type: 'mark', connection, ...mark, time: mark.time + this.#clockOffset });
      },
      disconnected: (connection) =>
        writer.event({ type: 'disconnect', time: this.#now(), connection }),
      skipped: (reason, count) => {
        this.#counts.skippedMarks += count;
        this.#skipped.set(reason, (this.#skipped.get(reason) ?? 0) + count);
      },
    };
  }
}
