import { catalog } from '../catalog/index.js';
import { prometheusName } from '../catalog/prometheus-names.js';
import { configSchema } from '../config/json-schema.js';
import { alignColumns, printJson, printLines } from './terminal.js';

export function runSchema({ json, settings }: { json?: boolean; settings?: boolean }): void {
  const metrics = [...catalog.values()].map((metric) => ({
    name: metric.name,
    prometheusName: prometheusName(metric),
    kind: metric.kind,
    unit: metric.unit,
    tier: metric.tier,
    scope: metric.group.scope,
    description: metric.description,
    attributes: [...metric.group.attributes, ...metric.attributes],
    bounds: metric.bounds,
  }));
  if (settings) printJson(configSchema());
  else if (json) printJson({ schemaVersion: 1, metrics });
  else {
    const rows = metrics.map(({ name, kind, unit, tier, description }) => [
      name,
      kind,
      unit,
      tier,
      description,
    ]);
    printLines(alignColumns([['METRIC', 'KIND', 'UNIT', 'TIER', 'DESCRIPTION'], ...rows]));
  }
}
