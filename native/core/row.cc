#include "core/row.h"

namespace gpu_native {

Row::Row(std::string reader, MetricFilter filter, OnDeclare onDeclare)
    : reader_(std::move(reader)), filter_(std::move(filter)), onDeclare_(std::move(onDeclare)) {}

void Row::declare(Layout layout) {
  if (layout_ && layout_->sameAs(layout)) return withdraw();
  adopt(std::make_shared<Layout>(std::move(layout)));
  if (onDeclare_) onDeclare_(layout_);
}

void Row::withdraw() {
  for (const Slot slot : slots_) values_[slot] = kUnknown;
}

void Row::begin(const LayoutPtr& layout, Nanos now) {
  if (layout != layout_) adopt(layout);
  withdraw();
  problem_.clear();
  startedAt_ = now;
}

void Row::fillAsStuck() {
  for (const Slot slot : slots_) values_[slot] = layout_->stuckValue(slot);
}

void Row::adopt(LayoutPtr layout) {
  layout_ = std::move(layout);
  slots_ = layout_->select(filter_);
  values_.assign(layout_->size(), kUnknown);
  wanted_.assign(layout_->size(), false);
  for (const Slot slot : slots_) wanted_[slot] = true;
  description_ = layout_->describe(reader_, slots_);
}

}  // namespace gpu_native
