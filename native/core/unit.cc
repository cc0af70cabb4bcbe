#include "core/unit.h"

namespace gpu_native {
namespace {

constexpr size_t kMostProblemsNamed = 3;

}  // namespace

Status effectiveStatus(const Feature& feature) {
  // A source that is being resumed is no news until it has opened, or is late.
  const bool resuming =
      feature.wasReleased && !feature.scanned && feature.scanner && !feature.scanner->stuck;
  if (!feature.scanner || resuming) return {State::kDisabled, "released", "call resume()"};
  if (!feature.scanned) {
    return {State::kUnavailable, "it has not finished opening",
            "if it is only slow, raise openTimeoutMs; if it hangs, see the kernel log"};
  }
  Status status = feature.status;
  if (status.state != State::kActive && status.state != State::kDegraded) return status;

  size_t problems = status.state == State::kDegraded ? 1 : 0;
  const auto consider = [&](const Unit& unit) {
    if (!unit.stuck && unit.problem.empty()) return;
    if (++problems > kMostProblemsNamed) return;
    status.state = State::kDegraded;
    if (status.hint.empty())
      status.hint = unit.stuck
                        ? "if it is only slow, raise timeoutMs; if it hangs, see `sudo dmesg`"
                        : unit.hint;
    if (problems > 1) status.reason += "; ";
    status.reason += unit.name + ": " + (unit.stuck ? "a call has not returned" : unit.problem);
  };
  consider(*feature.scanner);
  for (const auto& entry : feature.units) consider(*entry.second);
  if (problems > kMostProblemsNamed) {
    status.reason += "; and " + std::to_string(problems - kMostProblemsNamed) + " more";
  }
  return status;
}

const char* stateName(State state) {
  constexpr const char* kNames[] = {"active", "disabled", "unavailable", "degraded", "fault"};
  return kNames[static_cast<size_t>(state)];
}

}  // namespace gpu_native
