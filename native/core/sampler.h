#pragma once

#include <functional>

#include "core/ring.h"
#include "core/roster.h"

namespace gpu_native {

// Reads one reader for one subscriber.
class Sampler final : public Job {
 public:
  // Called under the lock after each read. Returns the next due time, or kNever.
  using Callback = std::function<Nanos(Nanos startedAt, Nanos now)>;

  Sampler(Roster& roster, UnitPtr unit, const MetricFilter& filter, Nanos slack, Callback callback);

  // The last reading. It may be used only while the sampler is neither running nor due.
  const Row& row() const { return row_; }
  // What stands for the reader while it is stuck.
  const Row& stuckRow();

 private:
  void declared(const LayoutPtr& layout);
  void run(Nanos startedAt) noexcept override;
  Nanos finish(Nanos startedAt, Nanos now) override;

  Roster& roster_;
  Scheduler& scheduler_;  // Outlives the roster: each lane owns a share of it.
  UnitPtr unit_;
  Callback callback_;
  Row row_;
  Row stuckRow_;
};

}  // namespace gpu_native
