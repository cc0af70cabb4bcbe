import { accessSync, constants } from 'node:fs';
import { pairs } from '../config/value-types.js';
import { messageOf } from '../core/errors.js';

function problemWith(variable: string, value: string): string | undefined {
  // Not quoted, since headers hold secrets.
  if (variable.endsWith('HEADERS'))
    return pairs.check(pairs.parse(value)) ? undefined : `${variable} must be ${pairs.expected}`;
  try {
    accessSync(value, constants.R_OK);
    return undefined;
  } catch (error) {
    return `${variable} cannot be read: ${messageOf(error)}`;
  }
}

/** Warnings for the variables that OpenTelemetry's exporters pass over without naming them. */
export function checkOtlpVariables(): string[] {
  return ['HEADERS', 'CERTIFICATE', 'CLIENT_CERTIFICATE', 'CLIENT_KEY']
    .flatMap((name) => [`OTEL_EXPORTER_OTLP_${name}`, `OTEL_EXPORTER_OTLP_METRICS_${name}`])
    .flatMap(
      (variable) => (process.env[variable] && problemWith(variable, process.env[variable])) || [],
    );
}
