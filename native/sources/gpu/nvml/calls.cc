#include "sources/gpu/nvml/calls.h"

namespace gpu_native::nvml::calls {
namespace {

// For calls with two selectors, which share a query's one argument.
unsigned pair(unsigned first, unsigned second) { return first << 8 | second; }
unsigned first(unsigned pair) { return pair >> 8; }
unsigned second(unsigned pair) { return pair & 0xff; }

template <typename Info>
Return decodeFabric(Return code, const Info& info, Outputs& out) {
  out[kFabricState] = info.state;
  if (info.state == kFabricCompleted) out[kFabricStatus] = info.status;
  return code == kSuccess && info.state == kFabricUnsupported ? kNotSupported : code;
}

}  // namespace

Query utilization() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Utilization rates{};
    const Return code = api.nvmlDeviceGetUtilizationRates(device, &rates);
    out = {decode(rates.gpu), decode(rates.memory)};
    return code;
  }};
}

Query memory2() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Memory2 memory{};
    memory.version = kMemoryVersion2;
    const Return code = api.nvmlDeviceGetMemoryInfo_v2(device, &memory);
    out = {decode(memory.total), decode(memory.used), decode(memory.free), decode(memory.reserved)};
    return code;
  }};
}

Query memory1() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Memory memory{};
    const Return code = api.nvmlDeviceGetMemoryInfo(device, &memory);
    out = {decode(memory.total), decode(memory.used), decode(memory.free), kUnknown};
    return code;
  }};
}

Query remappedRows() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    unsigned raw[4] = {};
    const Return code = api.nvmlDeviceGetRemappedRows(device, &raw[0], &raw[1], &raw[2], &raw[3]);
    out = {decode(raw[0]), decode(raw[1]), decode(raw[2]), decode(raw[3])};
    return code;
  }};
}

Query fabric2() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Fabric2 info{};
    info.version = kFabricVersion2;
    return decodeFabric(api.nvmlDeviceGetGpuFabricInfoV(device, &info), info, out);
  }};
}

Query fabric1() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Fabric info{};
    return decodeFabric(api.nvmlDeviceGetGpuFabricInfo(device, &info), info, out);
  }};
}

Query temperature() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Temperature reading{kTemperatureVersion1, kSensorGpu, 0};
    const Return code = api.nvmlDeviceGetTemperatureV(device, &reading);
    out[0] = reading.temperature;
    return code;
  }};
}

Query fanRpm() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    FanSpeed firstFan{kFanSpeedVersion1, 0, 0};
    const Return code = api.nvmlDeviceGetFanSpeedRPM(device, &firstFan);
    out[0] = decode(firstFan.speed);
    return code;
  }};
}

Query violationTime(unsigned policy) {
  return {[](const Api& api, Device device, unsigned argument, Outputs& out) {
            ViolationTime time{};
            const Return code = api.nvmlDeviceGetViolationStatus(device, argument, &time);
            out[0] = decode(time.violationTime);
            return code;
          },
          policy};
}

Query eccErrors(unsigned errorType, unsigned counterType) {
  return {[](const Api& api, Device device, unsigned argument, Outputs& out) {
            unsigned long long count = 0;
            const Return code =
                api.nvmlDeviceGetTotalEccErrors(device, first(argument), second(argument), &count);
            out[0] = decode(count);
            return code;
          },
          pair(errorType, counterType)};
}

Query linkErrors(unsigned link, unsigned counter) {
  return {[](const Api& api, Device device, unsigned argument, Outputs& out) {
            unsigned long long count = 0;
            const Return code = api.nvmlDeviceGetNvLinkErrorCounter(device, first(argument),
                                                                    second(argument), &count);
            out[0] = decode(count);
            return code;
          },
          pair(link, counter)};
}

}  // namespace gpu_native::nvml::calls
