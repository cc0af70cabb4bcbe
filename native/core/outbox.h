#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/source.h"

namespace gpu_native {

// What waits for JavaScript to fetch it, other than rows. Used under the scheduler's lock.
class Outbox {
 public:
  static constexpr size_t kMostEvents = 1024;

  // `wake` must not block. It is called once until the next `take`.
  explicit Outbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  void postEvent(const Event& event, Nanos time);
  void postReadResult(std::string json);
  void postFeatures(std::string json);

  // The JSON of `Mail` in lib/core/addon.ts.
  std::string take();

 private:
  void notify();

  std::function<void()> wake_;
  bool woken_ = false;
  std::vector<std::string> events_;
  int64_t droppedEvents_ = 0;
  std::string readResult_;
  std::string features_;
};

}  // namespace gpu_native
