import type { Device } from '../core/types.js';

export interface Visible {
  /** In the order in which CUDA numbers them. */
  readonly gpus: readonly Device[];
  /** Why all are recorded after all. */
  readonly doubt?: string;
}

/** As in CUDA, the list ends at the first entry that names no GPU. */
export function visibleGpus(
  all: readonly Device[],
  list: string | undefined,
  order: string | undefined,
): Visible {
  if (list === undefined) return { gpus: all };
  const gpus: Device[] = [];
  for (const entry of list.split(',').map((part) => part.trim())) {
    let matches: Device[];
    if (/^\d+$/.test(entry)) {
      // CUDA puts the fastest first, and NVML cannot tell which that is.
      if (order !== 'PCI_BUS_ID' && new Set(all.flatMap(({ name }) => name ?? [])).size > 1)
        return {
          gpus: all,
          doubt: 'the GPUs differ, so its numbers need CUDA_DEVICE_ORDER=PCI_BUS_ID',
        };
      matches = all.filter(({ index }) => index === Number(entry));
    } else {
      const uuid = /^(?:MIG-)?(GPU-[^/]+)/.exec(entry)?.[1]?.toLowerCase();
      if (!uuid && entry.startsWith('MIG-')) return { gpus: all, doubt: 'it names a MIG slice' };
      matches = all.filter(({ id }) => uuid && id.toLowerCase().startsWith(uuid));
    }
    if (matches.length !== 1) break;
    if (!gpus.includes(matches[0]!)) gpus.push(matches[0]!);
  }
  return { gpus };
}
