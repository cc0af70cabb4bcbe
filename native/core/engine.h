#pragma once

#include <map>
#include <optional>

#include "core/batch.h"
#include "core/watch.h"

namespace gpu_native {

// One collector's native half. No method blocks, the destructor included. After a call that ends a
// ring's use returns, nothing writes to that memory again, whatever is stuck on a lane.
class Engine {
 public:
  // `wake` is called from any thread when `takeMail` has something new.
  Engine(const Settings& settings, const std::vector<const SourceType*>& types,
         std::function<void()> wake);
  ~Engine();

  std::string takeMail();

  void useReadRing(SharedMemory memory);
  // Sources that are not yet open are opened as part of the read.
  void read(Nanos timeout);
  void hurryRead(Nanos timeout);

  std::string watchSize(const WatchPlan& plan, Nanos span);
  uint32_t startWatch(WatchPlan plan, SharedMemory memory);
  std::string watchTicks(uint32_t watch);
  void stopWatch(uint32_t watch);

  void update(Settings settings);
  void openSources();
  void closeSources(Roster::Closing which);
  Strings unfinished(Roster::Closing which);

 private:
  Nanos timeout_;
  std::shared_ptr<Scheduler> scheduler_;

  Outbox outbox_;
  Roster roster_;
  std::optional<Batch> batch_;
  std::map<uint32_t, Watch> watches_;
  uint32_t lastWatchId_ = 0;
};

}  // namespace gpu_native
