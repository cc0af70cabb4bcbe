#pragma once

#include <map>
#include <optional>

#include "core/alarm.h"
#include "core/source.h"

namespace gpu_native::nvml {

struct Identity {
  std::string id;
  std::string pciAddress;  // As sysfs spells it. Empty if unknown.
  Attributes attributes;
};

// What a collector remembers of every GPU that it has identified. Thread-safe, and never waits for
// the driver, so that XID counts and lost GPUs are reported when the driver no longer answers.
class Fleet {
 public:
  // Records that NVML's index now leads to this GPU, and no other index does.
  void claim(unsigned index, const Identity& identity);
  // NVML no longer has this index, or any above it.
  void vacateFrom(unsigned index);
  bool empty() const;
  std::optional<Identity> identityAt(unsigned index) const;
  void countXid(const std::string& id, int64_t code, double unixSeconds);

  // The XID counts, and a failed status for each GPU that NVML no longer lists.
  void report(Row& row);

 private:
  struct Xid {
    double count = 0;
    double lastSeen = 0;
  };
  struct Record {
    Identity identity;
    std::optional<unsigned> index;
    std::map<int64_t, Xid> xids;
  };

  Layout makeLayout() const;

  mutable std::mutex mutex_;
  std::map<std::string, Record> records_;  // By id.
  bool changed_ = true;
};

}  // namespace gpu_native::nvml
