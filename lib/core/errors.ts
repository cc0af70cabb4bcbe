import { getSystemErrorMap } from 'node:util';

export type ErrorCode =
  | 'ERR_GPU_NATIVE_INVALID_OPTION'
  | 'ERR_GPU_NATIVE_INVALID_CONFIG'
  | 'ERR_GPU_NATIVE_INVALID_CAPTURE'
  | 'ERR_GPU_NATIVE_INVALID_RECORDING'
  | 'ERR_GPU_NATIVE_METRIC_UNAVAILABLE'
  | 'ERR_GPU_NATIVE_WATCH_TOO_LARGE'
  | 'ERR_GPU_NATIVE_RELEASE_FAILED'
  | 'ERR_GPU_NATIVE_CLOSED'
  | 'ERR_GPU_NATIVE_ADDON_UNAVAILABLE'
  | 'ERR_GPU_NATIVE_FAULT';

export class GpuNativeError extends Error {
  override readonly name = 'GpuNativeError';

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function invalidOption(message: string): GpuNativeError {
  return new GpuNativeError('ERR_GPU_NATIVE_INVALID_OPTION', message);
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === '') return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** "no such file or directory", without the code and the path that Node adds. */
export function systemMessage(error: unknown): string {
  return (
    getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? messageOf(error)
  );
}

/** A value as it is quoted in a message: on one line, and not too long. */
export function quote(value: unknown): string {
  let text: string;
  try {
    text = typeof value === 'number' ? String(value) : (JSON.stringify(value) ?? String(value));
  } catch {
    text = `a ${typeof value}`;
  }
  return text.length > 80 ? `${text.slice(0, 77)}...` : text;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min(next[j]! + 1, row[j + 1]! + 1, row[j]! + (a[i] === b[j] ? 0 : 1)));
    }
    row = next;
  }
  return row[b.length]!;
}

/** '; did you mean "x"?' if one of `known` is close to `name`, else nothing. */
export function suggestion(name: string, known: Iterable<string>): string {
  const plain = (text: string) => text.slice(0, 100).toLowerCase().replace(/[-_.]/g, '');
  const [closest] = [...known]
    .map((candidate) => ({ candidate, distance: editDistance(plain(name), plain(candidate)) }))
    .sort((a, b) => a.distance - b.distance);
  return closest && closest.distance <= 2 ? `; did you mean "${closest.candidate}"?` : '';
}
