export interface Section {
  /** `capabilities`, `idle` or `load`. */
  readonly state: string;
  readonly title: string;
  /** What gave the body. */
  readonly command?: string;
  readonly body: string;
}

const BAR = '#'.repeat(80);

export function banner(...lines: string[]): string {
  return [BAR, ...lines.map((line) => `# ${line}`), BAR].join('\n');
}

export function renderSection({ state, title, command, body }: Section): string {
  return `${banner(`${state} :: ${title}`, ...(command ? [`$ ${command}`] : []))}\n${body.trimEnd()}\n`;
}
