#include "core/sampler.h"

namespace gpu_native {

Sampler::Sampler(Roster& roster, UnitPtr unit, const MetricFilter& filter, Nanos slack,
                 Callback callback)
    : Job(strandOf(unit), slack),
      roster_(roster),
      scheduler_(roster.scheduler()),
      unit_(std::move(unit)),
      callback_(std::move(callback)),
      row_(unit_->name, filter, [this](const LayoutPtr& layout) { declared(layout); }),
      stuckRow_(unit_->name, filter) {}

const Row& Sampler::stuckRow() {
  stuckRow_.begin(unit_->layout, 0);
  stuckRow_.fillAsStuck();
  return stuckRow_;
}

void Sampler::declared(const LayoutPtr& layout) {
  const Lock lock = scheduler_.lock();
  unit_->layout = layout;
  if (unit_->feature) roster_.noteLayout(unit_);
}

void Sampler::run(Nanos startedAt) noexcept {
  try {
    row_.begin(unit_->layout, startedAt);
    unit_->reader->read(row_);
  } catch (const std::exception& error) {
    row_.withdraw();
    row_.reportProblem(error.what());
  }
}

Nanos Sampler::finish(Nanos startedAt, Nanos now) {
  roster_.noteReturn(*unit_, row_.problem(), row_.hint());
  return callback_(startedAt, now);
}

}  // namespace gpu_native
