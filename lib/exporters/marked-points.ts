import { REPLAY_ATTRIBUTE } from '../core/resource.js';
import type { Attributes, Point, Snapshot } from '../core/types.js';

/** For a host that keeps its own resource and drops ours: replayed GPUs say so on each point. */
export function markedPoints(snapshot: Snapshot): Point[] {
  const replay = snapshot.resource[REPLAY_ATTRIBUTE];
  if (replay === undefined) return snapshot.points();
  const mark = (attributes: Attributes) =>
    'hw.id' in attributes ? { ...attributes, [REPLAY_ATTRIBUTE]: replay } : attributes;
  return snapshot.points().map((point) => ({ ...point, attributes: mark(point.attributes) }));
}
