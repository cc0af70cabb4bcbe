#pragma once

#include <utility>

#include "core/clock.h"

namespace gpu_native {

// lib/cli/read.ts waits this long for the first value.
constexpr Nanos kShortestWindow = 250 * kMillisecond;

// The earlier reading for a gauge made from two. It is always at least kShortestWindow old, so the
// gauge does not turn to noise when two consumers read one just after the other.
template <typename Reading>
class Window {
 public:
  struct Sample {
    Reading reading{};
    Nanos time = kNever;
  };

  // Takes in the current reading. Returns null until an old enough one exists.
  const Sample* advance(const Reading& reading, Nanos now) {
    if (newer_.time == kNever || now - newer_.time >= kShortestWindow) {
      std::swap(older_, newer_);
      newer_.reading = reading;
      newer_.time = now;
    }
    return older_.time == kNever ? nullptr : &older_;
  }

 private:
  Sample older_;
  Sample newer_;
};

}  // namespace gpu_native
