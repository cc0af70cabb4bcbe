// The driver's buffer of power samples, which a scenario's `refresh` does not slow.

#include <algorithm>
#include <utility>

#include "replay/call.h"

namespace gpu_native::replay {
namespace {

constexpr unsigned kBuffered = 120;

}  // namespace

Return nvmlDeviceGetSamples(Device device, unsigned type, unsigned long long lastSeenUs,
                            unsigned* valueType, unsigned* count, Sample* samples) {
  Call call(device, __func__, {type});
  const auto period = static_cast<Nanos>(call.find("power.samples.period").value_or(0));
  call.require(valueType && count && (!samples || *count > 0));
  if (!call.require(type == kPowerSamples && period > 0 && call.find("power.samples"),
                    kNotSupported)) {
    return call;
  }
  *valueType = kTypeUnsigned;
  const unsigned room = std::exchange(*count, samples ? 0 : kBuffered);
  if (!samples) return call;

  const Machine& machine = *reinterpret_cast<const Handle*>(device)->machine;
  const Nanos newest = machine.elapsed() / period;
  for (Nanos tick = std::max<Nanos>(0, newest - kBuffered + 1); tick <= newest; ++tick) {
    const auto stamp =
        static_cast<unsigned long long>(machine.toUnix(tick * period) / kMicrosecond);
    if (stamp <= lastSeenUs || *count == room) continue;
    Sample& sample = samples[(*count)++] = {stamp, {}};
    sample.sampleValue.uiVal = saturate<unsigned>(*call.findAt(tick * period, "power.samples"));
  }
  return *count > 0 ? kSuccess : kNotFound;
}

}  // namespace gpu_native::replay
