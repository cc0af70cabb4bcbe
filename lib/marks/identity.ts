// Which job and rank a process is. python/gpu_native.py has the same rules.

import type { Environment } from '../config/env.js';

export function rankFrom(env: Environment): number | undefined {
  const rank = [env.RANK, env.SLURM_PROCID].find((text) => /^\d+$/.test(text ?? ''));
  return rank === undefined ? undefined : Number(rank);
}

/** `launcher` tells apart the programs of one batch script, or of none. */
export function jobFrom(env: Environment, launcher?: number): string | undefined {
  if (env.GPU_NATIVE_JOB) return env.GPU_NATIVE_JOB;
  // torchrun's default id is the same for every job.
  if (env.TORCHELASTIC_RUN_ID && env.TORCHELASTIC_RUN_ID !== 'none') return env.TORCHELASTIC_RUN_ID;
  if (env.MASTER_PORT) return `${env.MASTER_ADDR ?? ''}:${env.MASTER_PORT}`;
  if (env.SLURM_JOB_ID && env.SLURM_STEP_ID) return `${env.SLURM_JOB_ID}.${env.SLURM_STEP_ID}`;
  return [env.SLURM_JOB_ID, launcher && `pid-${launcher}`].filter(Boolean).join('/') || undefined;
}
