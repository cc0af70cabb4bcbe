#pragma once

#include <algorithm>
#include <cmath>

#include "core/clock.h"
#include "core/layout.h"

namespace gpu_native::nvml {

// The bytes that crossed the PCIe link in one direction.
//
// NVML's byte counter has 32 bits on the GPUs that it has been reported from, so a busy link wraps
// it many times between scrapes. Over a short interval its difference is exact. Over a long one, a
// sampled rate says how many times it wrapped. Without the counter, the rate is all there is.
class PcieTotal {
 public:
  // No link can wrap the counter in this time: 4 GiB at the 121 GB/s of Gen 6 x16.
  static constexpr Nanos kExactInterval = 35 * kMillisecond;

  // Either of `counter` and `bytesPerSecond` may be unknown; the result is if too much is.
  double update(double counter, double bytesPerSecond, Nanos now) {
    if (std::isnan(counter) && std::isnan(bytesPerSecond)) {
      interrupt();
      return kUnknown;
    }
    wide_ = wide_ || counter >= kWrap;
    const double moved =
        time_ == kNever ? (wide_ ? counter : 0) : since(counter, bytesPerSecond, now);
    needsRate_ =
        std::isnan(counter) || (!wide_ && (time_ == kNever || now - time_ > kExactInterval));
    interrupted_ = false;
    counter_ = counter;
    time_ = now;
    if (std::isnan(moved)) return kUnknown;
    total_ += moved;
    return std::floor(total_);
  }

  // Nothing is estimated for the time until the next update.
  void interrupt() { interrupted_ = needsRate_ = true; }

  // Whether the next update will want a rate, if it comes as the last one did.
  bool needsRate() const { return needsRate_; }

 private:
  static constexpr double kWrap = 0x1p32;

  double since(double counter, double bytesPerSecond, Nanos now) const {
    const double estimate = bytesPerSecond * toSeconds(now - time_);
    const double difference = counter - counter_;
    if (wide_ && !std::isnan(difference)) return difference >= 0 ? difference : counter;
    if (interrupted_) return 0;
    if (std::isnan(difference)) return estimate;
    const double withinOneWrap = difference >= 0 ? difference : difference + kWrap;
    if (now - time_ <= kExactInterval) return withinOneWrap;
    if (std::isnan(estimate)) return kUnknown;
    return withinOneWrap + kWrap * std::max(0.0, std::round((estimate - withinOneWrap) / kWrap));
  }

  double total_ = 0;
  double counter_ = kUnknown;
  Nanos time_ = kNever;
  bool wide_ = false;
  bool interrupted_ = false;
  bool needsRate_ = true;
};

}  // namespace gpu_native::nvml
