#include "core/row.h"

namespace gpu_native {

Row::Row(std::string reader, MetricFilter filter, OnDeclare onDeclare)
    : filter_(std::move(filter)), reader_(std::move(reader)), onDeclare_(std::move(onDeclare)) {}

void Row::declare(Layout layout) {
  if (layout_ && layout_->sameAs(layout)) return withdraw();
  adopt(std::make_shared<Layout>(std::move(layout)));
  if (onDeclare_) onDeclare_(layout_);
}

void Row::withdraw() {
  for (const Slot slot : slots_) cells_[slot].value = kUnknown;
}

void Row::begin(const LayoutPtr& layout, Nanos now) {
  if (layout != layout_) adopt(layout);
  withdraw();
  problem_.clear();
  startedAt_ = now;
  takenAt_ = kNever;
  more_ = false;
}

void Row::fillAsStuck() {
  for (const Slot slot : slots_) cells_[slot].value = layout_->stuckValue(slot);
}

void Row::adopt(LayoutPtr layout) {
  layout_ = std::move(layout);
  layoutId_ = layout_->id();
  slots_ = layout_->select(filter_);
  cells_.assign(layout_->size(), {});
  for (const Slot slot : slots_) cells_[slot].wanted = true;
  firstWanted_ = slots_.empty() ? 0 : slots_.front();
  wantedSpan_ = slots_.empty() ? 0 : slots_.back() - firstWanted_ + 1;
  description_ = layout_->describe(reader_, slots_);
}

}  // namespace gpu_native
