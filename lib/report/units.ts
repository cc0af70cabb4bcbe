// Numbers for people. What is unknown is a dash.

type Maybe = number | null | undefined;

function digits(value: number): string {
  const size = Math.abs(value);
  return value.toFixed(size >= 99.95 || size === 0 ? 0 : size >= 9.995 ? 1 : 2);
}

function known(format: (value: number) => string): (value: Maybe) => string {
  return (value) => (typeof value === 'number' && Number.isFinite(value) ? format(value) : '-');
}

function scaled(base: number, names: readonly string[]): (value: Maybe) => string {
  return known((value) => {
    const step = Math.max(
      0,
      names.findLastIndex((_, i) => Math.abs(value) >= base ** i),
    );
    return `${digits(value / base ** step)} ${names[step]}`;
  });
}

export const energy = scaled(1000, ['J', 'kJ', 'MJ', 'GJ']);
export const power = scaled(1000, ['W', 'kW', 'MW']);
export const bytes = scaled(1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB']);
export const percent = known(
  (share) => `${(share * 100).toFixed(share > 0 && share < 0.0095 ? 1 : 0)}%`,
);

export const duration = known((seconds) => {
  if (seconds > 0 && seconds < 1e-3) return `${digits(seconds * 1e6)} µs`;
  if (seconds > 0 && seconds < 1) return `${digits(seconds * 1e3)} ms`;
  if (seconds < 120) return `${digits(seconds)} s`;
  return seconds < 7200 ? `${digits(seconds / 60)} min` : `${digits(seconds / 3600)} h`;
});

export function count(number: number, noun: string): string {
  return `${String(number).replace(/\B(?=(\d{3})+$)/g, ',')} ${noun}${number === 1 ? '' : 's'}`;
}
