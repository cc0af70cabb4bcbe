#pragma once

#include "core/row.h"

namespace gpu_native {

enum class Health : Slot { kOk, kDegraded, kFailed };

// `hw.status` of one device: three series, of which one is 1.
class StatusSeries {
 public:
  static constexpr Slot kSlots = 3;

  explicit StatusSeries(Slot first = kNoSlot) : first_(first) {}

  static StatusSeries declare(Layout& layout, const Attributes& device = {}) {
    const StatusSeries status(static_cast<Slot>(layout.size()));
    for (const std::string state : {"ok", "degraded", "failed"}) {
      const Slot slot = layout.add("hw.status", device + Attributes{{"hw.state", state}});
      layout.whenStuck(slot, state == "failed");
    }
    return status;
  }

  bool wanted(const Row& row) const { return row.wants(first_); }

  void set(Row& row, Health health) const {
    if (!wanted(row)) return;
    for (Slot state = 0; state < kSlots; ++state) {
      row.set(first_ + state, state == static_cast<Slot>(health));
    }
  }

 private:
  Slot first_;
};

}  // namespace gpu_native
