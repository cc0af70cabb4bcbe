#pragma once

#include <time.h>

#include <cstdint>
#include <limits>

namespace gpu_native {

// A duration, or a time on CLOCK_MONOTONIC.
using Nanos = int64_t;

constexpr Nanos kMicrosecond = 1000;
constexpr Nanos kMillisecond = 1000 * kMicrosecond;
constexpr Nanos kSecond = 1000 * kMillisecond;
constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

inline Nanos readClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

inline Nanos monotonicNow() { return readClock(CLOCK_MONOTONIC); }
inline double toSeconds(Nanos time) { return static_cast<double>(time) / kSecond; }
inline double toMillis(Nanos time) { return static_cast<double>(time) / kMillisecond; }
inline Nanos fromMillis(double millis) { return static_cast<Nanos>(millis * kMillisecond); }
inline timespec toTimespec(Nanos time) { return {time / kSecond, time % kSecond}; }

// The first multiple of `period` after `time`. Jobs on one grid share a wake-up.
inline Nanos nextOnGrid(Nanos time, Nanos period) { return (time / period + 1) * period; }

}  // namespace gpu_native
