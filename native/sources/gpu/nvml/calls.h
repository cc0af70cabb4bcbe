// NVML's getters in the one shape that a Query needs.

#pragma once

#include "sources/gpu/nvml/query.h"

namespace gpu_native::nvml::calls {

// For `function(device, &value)`.
template <auto function, typename Raw = unsigned>
Query plain() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    Raw raw = 0;
    const Return code = (api.*function)(device, &raw);
    out[0] = decode(raw);
    return code;
  }};
}

// For `function(device, which, &value)`.
template <auto function>
Query selected(unsigned which) {
  return {[](const Api& api, Device device, unsigned argument, Outputs& out) {
            unsigned raw = 0;
            const Return code = (api.*function)(device, argument, &raw);
            out[0] = decode(raw);
            return code;
          },
          which};
}

// For the encoder and decoder, which also give their sampling period.
template <auto function>
Query engineUtilization() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    unsigned percent = 0;
    unsigned period = 0;
    const Return code = (api.*function)(device, &percent, &period);
    out[0] = decode(percent);
    return code;
  }};
}

// 1 if any process is listed. No record is fetched, so their size, which varies, does not matter.
template <auto function>
Query anyProcess() {
  return {[](const Api& api, Device device, unsigned, Outputs& out) {
    unsigned count = 0;
    const Return code = (api.*function)(device, &count, nullptr);
    out[0] = code == kInsufficientSize || count > 0;
    return code == kInsufficientSize ? kSuccess : code;
  }};
}

enum UtilizationOutput : size_t { kGpuBusy, kMemoryBusy };
Query utilization();

enum MemoryOutput : size_t { kTotal, kUsed, kFree, kReserved };
Query memory2();
// Counts reserved memory as used.
Query memory1();

enum RemapOutput : size_t { kCorrectedRows, kUncorrectedRows, kRemapPending, kRemapFailed };
Query remappedRows();

enum FabricOutput : size_t { kFabricState, kFabricStatus };
Query fabric2();
Query fabric1();

Query temperature();
Query fanRpm();
Query violationTime(unsigned policy);
Query eccErrors(unsigned errorType, unsigned counterType);
Query linkErrors(unsigned link, unsigned counter);

}  // namespace gpu_native::nvml::calls
