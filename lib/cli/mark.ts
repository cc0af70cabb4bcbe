import { invalidOption } from '../core/errors.js';
import { MarkClient } from '../marks/client.js';
import { jobFrom, rankFrom } from '../marks/identity.js';
import { parseMark } from '../marks/protocol.js';
import { printDiagnostic } from './terminal.js';

export interface MarkOptions {
  readonly id?: string;
  readonly step?: string;
  readonly phase?: string;
}

/** Without a sidecar it does nothing, so that a script runs the same when it is not recorded. */
export async function runMark(
  mark: string,
  name: string | undefined,
  options: MarkOptions,
): Promise<void> {
  if (!name && mark !== 'step') throw invalidOption(`mark ${mark} needs a name`);
  // Our own start-up stays outside the span.
  const startedAgoNs = mark === 'begin' ? 0 : Math.round(process.uptime() * 1e9);
  const fields = {
    mark,
    name,
    t_ns: Number(process.hrtime.bigint()) - startedAgoNs,
    ...options,
    job: jobFrom(process.env),
    rank: rankFrom(process.env),
    // Each call is a connection of its own.
    channel: 'shell',
  };
  if (!parseMark(JSON.stringify(fields), Infinity))
    throw invalidOption('--step takes a whole number, and --id and --phase at most 200 characters');

  const path = process.env.GPU_NATIVE_MARKS;
  const client = new MarkClient(() => path);
  client.send(fields);
  if (path && !(await client.flush())) printDiagnostic(`warning: nothing takes marks on ${path}`);
}
