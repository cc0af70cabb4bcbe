// A machine to imitate, as lib/replay/scenario.ts writes it. One statement on each line; times are
// in nanoseconds and values in NVML's units.
//
//   driver VERSION
//   latency TIME                         of each call
//   refresh TIME                         between changes of a sensor
//   trace PATH                           appends "GPU FUNCTION" for each call
//   fault GPU FUNCTION KIND VALUE FROM UNTIL     GPU -1 and FUNCTION * match any
//   gpu                                  starts the next GPU, which the rest describe
//   text KEY TEXT...
//   level KEY INDEX STEP VALUE...        each value holds for STEP, in a loop
//   total KEY INDEX STEP START RATE...   the integral of such a loop of rates per second

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/clock.h"

namespace gpu_native::replay {

class Signal {
 public:
  Signal(Nanos step, std::vector<double> values, std::optional<double> start);

  double at(Nanos time) const;

 private:
  Nanos step_;
  std::vector<double> values_;
  std::optional<double> start_;    // Only for a total.
  std::vector<double> integrals_;  // Up to the start of each step, and then of the whole loop.
};

struct GpuScript {
  std::map<std::string, std::string, std::less<>> texts;
  std::map<std::string, std::map<unsigned, Signal>, std::less<>> signals;
};

struct Fault {
  static constexpr int kAnyGpu = -1;

  int gpu = kAnyGpu;
  std::string function;
  std::string kind;  // error, delay, hang or xid
  int64_t value = 0;
  Nanos from = 0;
  Nanos until = 0;
};

struct Scenario {
  std::string driver;
  Nanos latency = 0;
  Nanos refresh = 0;
  std::string tracePath;
  std::vector<Fault> faults;
  std::vector<GpuScript> gpus;
};

std::optional<Scenario> parseScenario(const std::string& text);

}  // namespace gpu_native::replay
