#include "sources/gpu/nvml/fleet.h"

#include "sources/gpu/status.h"

namespace gpu_native::nvml {
namespace {

// More than NVIDIA has defined.
constexpr size_t kMostXidCodes = 256;

}  // namespace

void Fleet::claim(unsigned index, const Identity& identity) {
  const Lock lock(mutex_);
  for (auto& [id, record] : records_) {
    if (record.index == index) record.index.reset();
  }
  changed_ = true;
  Record& record = records_[identity.id];
  record.identity = identity;
  record.index = index;
}

void Fleet::vacateFrom(unsigned index) {
  const Lock lock(mutex_);
  for (auto& [id, record] : records_) {
    if (!record.index || *record.index < index) continue;
    record.index.reset();
    changed_ = true;
  }
}

bool Fleet::empty() const {
  const Lock lock(mutex_);
  return records_.empty();
}

std::optional<Identity> Fleet::identityAt(unsigned index) const {
  const Lock lock(mutex_);
  for (const auto& [id, record] : records_) {
    if (record.index == index) return record.identity;
  }
  return std::nullopt;
}

void Fleet::countXid(const std::string& id, int64_t code, double unixSeconds) {
  const Lock lock(mutex_);
  auto& xids = records_.at(id).xids;
  if (xids.count(code) == 0) {
    if (xids.size() == kMostXidCodes) return;
    changed_ = true;
  }
  xids[code] = {xids[code].count + 1, unixSeconds};
}

Layout Fleet::makeLayout() const {
  Layout layout;
  for (const auto& [id, record] : records_) {
    const Attributes& device = record.identity.attributes;
    if (!record.index) StatusSeries::declare(layout, device);
    for (const auto& [code, xid] : record.xids) {
      layout.add("hw.errors", device + Attributes{{"error.type", "xid"}, {"hw.gpu.xid", code}});
      layout.add("hw.gpu.xid.last_seen", device + Attributes{{"hw.gpu.xid", code}});
    }
  }
  for (const char* metric : {"hw.errors", "hw.gpu.xid.last_seen", "hw.status"}) {
    layout.expect(metric);
  }
  return layout;
}

void Fleet::report(Row& row) {
  const Lock lock(mutex_);
  if (std::exchange(changed_, false) || !row.declared()) row.declare(makeLayout());
  Slot slot = 0;
  for (const auto& [id, record] : records_) {
    if (!record.index) {
      StatusSeries(slot).set(row, Health::kFailed);
      slot += StatusSeries::kSlots;
    }
    for (const auto& [code, xid] : record.xids) {
      row.set(slot++, xid.count);
      row.set(slot++, xid.lastSeen);
    }
  }
}

}  // namespace gpu_native::nvml
