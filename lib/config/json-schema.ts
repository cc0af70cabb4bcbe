import { entriesOf, SETTINGS } from './settings.js';

function objectOf(properties: Record<string, object>): object {
  return { type: 'object', additionalProperties: false, properties };
}

/** The JSON Schema of a configuration file. */
export function configSchema(): object {
  const top: Record<string, object> = {};
  const replay: Record<string, object> = {};
  for (const [name, setting] of entriesOf(SETTINGS)) {
    const schema = {
      description: setting.description,
      ...setting.type.schema,
      default: setting.default,
    };
    if (name.startsWith('replay.')) replay[name.slice('replay.'.length)] = schema;
    else top[name] = schema;
  }
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'gpu-native configuration',
    ...objectOf({ ...top, replay: objectOf(replay) }),
  };
}
