import { dirname, join } from 'node:path';
import Ajv from 'ajv';
import { describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { layerFromEnv } from '../../lib/config/env.js';
import { layerFromFile } from '../../lib/config/file.js';
import { configSchema } from '../../lib/config/json-schema.js';
import { resolveConfig } from '../../lib/config/resolve.js';
import { SETTINGS } from '../../lib/config/settings.js';
import { open, optionsFromEnv } from '../../lib/index.js';
import { featureOf, openForTest } from '../support/collect.js';
import { scratchFile } from '../support/files.js';

function fromEnv(env) {
  const warnings = [];
  return { layer: layerFromEnv(SETTINGS, env, (message) => warnings.push(message)), warnings };
}

describe('variables', () => {
  test.for([
    ['OTEL_GPU_COLLECTOR_MODE', ' Deep ', { mode: 'deep' }],
    ['OPENLIT_HOST_METRICS', 'Off', { hostMetrics: false }],
    ['OPENLIT_HOST_METRICS', 'yes', { hostMetrics: true }],
    ['OPENLIT_HOST_METRICS', 'T', { hostMetrics: true }],
    ['OPENLIT_HOST_METRICS', '', {}],
    ['OTEL_GPU_ALLOCATED_UTIL_THRESHOLD', '0', { allocatedUtilThreshold: 0 }],
    ['OTEL_HOST_NET_INTERFACES', 'eth0, ib0,', { netInterfaces: ['eth0', 'ib0'] }],
    ['OTEL_HOST_NET_INTERFACE_EXCLUDE', '', { netInterfaceExclude: [] }],
    [
      'OTEL_RESOURCE_ATTRIBUTES',
      'a=1, team=x%2Cy=z',
      { resourceAttributes: { a: '1', team: 'x,y=z' } },
    ],
    ['OTEL_EXPORTER_OTLP_PROTOCOL', 'http', { otlpProtocol: 'http/protobuf' }],
    ['OTEL_GPU_PROMETHEUS_ADDR', ':9400', { prometheus: { host: undefined, port: 9400 } }],
    ['OTEL_GPU_PROMETHEUS_ADDR', '9400', { prometheus: { host: '127.0.0.1', port: 9400 } }],
    ['OTEL_GPU_PROMETHEUS_ADDR', '[::1]:1', { prometheus: { host: '::1', port: 1 } }],
    ['HOST_PROC', '/host/proc/', { hostProc: '/host/proc' }],
    ['HOST_ROOT', '/', { hostRoot: '/' }],
  ])('%s=%j', ([variable, text, layer]) => {
    expect(fromEnv({ [variable]: text })).toEqual({ layer, warnings: [] });
  });

  test.for([
    ['OTEL_GPU_COLLECTOR_MODE', 'turbo'],
    ['OPENLIT_HOST_METRICS', 'maybe'],
    ['OTEL_METRIC_EXPORT_INTERVAL', '0'],
    ['OTEL_METRIC_EXPORT_INTERVAL', '-5'],
    ['OTEL_METRIC_EXPORT_INTERVAL', '10s'],
    ['OTEL_METRIC_EXPORT_INTERVAL', '0x10'],
    ['OTEL_RESOURCE_ATTRIBUTES', 'a=1,b'],
    ['OTEL_RESOURCE_ATTRIBUTES', 'a=%zz'],
    ['OTEL_GPU_PROMETHEUS_ADDR', 'localhost:70000'],
    ['OTEL_EXPORTER_OTLP_ENDPOINT', 'not a url'],
  ])('%s=%j gives a warning that names it, and the default', ([variable, text]) => {
    expect(fromEnv({ [variable]: text })).toEqual({
      layer: {},
      warnings: [expect.stringMatching(`^${variable} must be .*, not "${text}"`)],
    });
  });

  test('the protocol for metrics beats the general one', () => {
    const env = {
      OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
      OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: 'http/json',
    };
    expect(fromEnv(env).layer).toEqual({ otlpProtocol: 'http/json' });
  });

  test('reach open() only through optionsFromEnv, which gives only what open() takes', async ({
    onTestFinished,
  }) => {
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('OPENLIT_HOST_METRICS', 'false').stubEnv('OTEL_GPU_PROMETHEUS_ADDR', ':1');
    expect(featureOf(await openForTest(), 'host_metrics').state).toBe('active');
    expect(featureOf(await openForTest(optionsFromEnv()), 'host_metrics').state).toBe('disabled');
  });
});

test.for([
  [{ mdoe: 'all' }, 'open has no option "mdoe"; did you mean "mode"?'],
  [{ prometheus: ':9464' }, 'open has no option "prometheus"'],
  [{ replay: { demo: true, gpu: 2 } }, 'no option "replay.gpu"; did you mean "replay.gpus"?'],
  [{ mode: 'turbo' }, 'mode must be light, serving, training, deep or all, not "turbo"'],
  [{ timeoutMs: '5' }, 'timeoutMs must be a number'],
  [{ hostProc: 'a\0b' }, 'hostProc must be a path'],
  [{ replay: 'demo' }, 'replay must hold options'],
  [
    { replay: { gpus: 2 } },
    'replay.gpus (--gpus) needs replay.capture (--replay) or replay.demo (--demo)',
  ],
  [{ replay: { demo: true, capture: 'x' } }, 'not both'],
  [{ replay: { demo: true, faults: [{ gpu: 1 }] } }, 'exactly one of'],
  [{ replay: { demo: true, faults: [{ gpu: 9, hang: true }] } }, 'a fault is for GPU 9'],
  [null, 'open takes an object of options'],
])('open(%j) is refused by name', async ([options, message]) => {
  await expect(open(options)).rejects.toMatchObject({
    code: 'ERR_GPU_NATIVE_INVALID_OPTION',
    message: expect.stringContaining(message),
  });
});

test('a later layer overrules both of two alternatives', () => {
  const config = resolveConfig(
    { 'replay.capture': 'a', otlpMetricsEndpoint: 'b' },
    { 'replay.demo': true, otlpEndpoint: 'c' },
  );
  expect([config['replay.capture'], config.otlpMetricsEndpoint]).toEqual([undefined, undefined]);
});

test('a later layer overrules what only went with the earlier choice', () => {
  const config = resolveConfig(
    { 'replay.capture': 'a', 'replay.state': 'load', exporters: ['none'] },
    { 'replay.demo': true, otlpEndpoint: 'c' },
  );
  expect([config['replay.state'], config.exporters.includes('otlp')]).toEqual([undefined, true]);
});

describe('a file', () => {
  const YAML = `# Settings
mode: training
hostMetrics: false
timeoutMs: 250
netInterfaces: [eth0, eth1]
prometheus: 0.0.0.0:9400
resourceAttributes:
  team: café
replay:
  demo: true
  set:
    power.draw: 300
  faults:
    - { gpu: 1, error: 15 }
`;
  const LAYER = {
    mode: 'training',
    hostMetrics: false,
    timeoutMs: 250,
    netInterfaces: ['eth0', 'eth1'],
    prometheus: { host: '0.0.0.0', port: 9400 },
    resourceAttributes: { team: 'café' },
    'replay.demo': true,
    'replay.set': { 'power.draw': '300' },
    'replay.faults': [{ gpu: 1, error: 15 }],
  };
  const load = (text: string | Buffer) => layerFromFile(scratchFile('settings.yaml', text));

  test.for([
    ['nothing odd', YAML],
    ['CRLF', YAML.replaceAll('\n', '\r\n')],
    ['a byte order mark', `\uFEFF${YAML}`],
    ['UTF-16', Buffer.from(`\uFEFF${YAML}`, 'utf16le')],
    ['Latin-1', Buffer.from(YAML, 'latin1')],
    ['document markers', `---\n${YAML}---\n`],
    ['an empty key', `${YAML}serviceName:\n`],
    [
      'values as a variable would have them',
      YAML.replace('false', 'No')
        .replace('250', '"250"')
        .replace('[eth0, eth1]', 'eth0, eth1')
        .replace('training', 'Training'),
    ],
  ])('with %s is read', async ([, text]) => {
    expect(await load(text)).toEqual(LAYER);
  });

  test('may be empty, has paths relative to itself, and keeps text as it is written', async () => {
    expect(await load('# nothing\n')).toEqual({});
    const path = scratchFile(
      'settings.yaml',
      'serviceName: 007\nresourceAttributes:\n  version: 1.10\nreplay:\n  capture: a/b.txt\n',
    );
    expect(await layerFromFile(path)).toEqual({
      serviceName: '007',
      resourceAttributes: { version: '1.10' },
      'replay.capture': join(dirname(path), 'a/b.txt'),
    });
  });

  test.for([
    ['host_metrics: true', 'no setting "host_metrics"; did you mean "hostMetrics"?'],
    ['timeoutMs: soon', 'timeoutMs must be a number from 1 to 86400000, not "soon"'],
    ['mode: all\nmode: light', 'unique at line 2'],
    ['replay:\n\tdemo: true', 'Tabs are not allowed as indentation at line 2'],
    ['mode: [all', 'at line 1'],
    ['- mode', 'must hold lines of the form'],
    ['mode: all\n---\nmode: light', 'more than one YAML document'],
    [`# ${'x'.repeat(2 ** 20)}`, 'larger than the limit of 1 MiB'],
  ])('%#: is refused with its name and the cause, on one line', async ([text, cause]) => {
    const error = await load(text).catch((thrown) => thrown);
    expect(error).toMatchObject({
      code: 'ERR_GPU_NATIVE_INVALID_CONFIG',
      message: expect.stringContaining(cause),
    });
    expect(error.message).toMatch(/^\S+settings.yaml[^\n]+$/);
  });

  test('is described by the JSON Schema', () => {
    const validate = new Ajv({ allowUnionTypes: true }).compile(
      JSON.parse(JSON.stringify(configSchema())),
    );
    expect(
      [YAML, 'mode: turbo', 'replay: { gpu: 1 }'].map((text) => validate(parse(text))),
    ).toEqual([true, false, false]);
  });
});
