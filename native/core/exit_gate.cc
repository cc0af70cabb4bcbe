#include "core/exit_gate.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "core/clock.h"

namespace gpu_native {
namespace {

constexpr Nanos kExitPatience = 100 * kMillisecond;
// atexit handlers cannot be removed, and a driver may be loaded again and again.
constexpr int kMostHandlers = 16;

std::atomic<bool> exiting{false};
std::atomic<int> inFlight{0};
std::atomic<int> handlers{0};

void closeGate() {
  if (exiting.exchange(true)) return;
  const Nanos deadline = monotonicNow() + kExitPatience;
  while (inFlight > 0 && monotonicNow() < deadline) usleep(200);
}

}  // namespace

ExitGate::Pass::Pass() { ++inFlight; }

void ExitGate::Pass::check() const {
  if (!exiting) return;
  --inFlight;
  for (;;) pause();
}

ExitGate::Pass::~Pass() { --inFlight; }

void ExitGate::closeAtExit() {
  if (handlers < kMostHandlers && handlers++ < kMostHandlers) std::atexit(closeGate);
}

}  // namespace gpu_native
