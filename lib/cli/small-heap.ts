import { setFlagsFromString } from 'node:v8';

/**
 * V8's defaults trade tens of megabytes for a speed that a collector does not need. Only the command
 * line does this, since it owns its process. These flags steer heuristics alone: others can crash V8
 * when they are set after its start.
 */
export function preferSmallHeap(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--optimize-for-size');
  setFlagsFromString('--no-turbo-inlining');
  // Gives worker threads `gc()`.
  setFlagsFromString('--expose-gc');
}
