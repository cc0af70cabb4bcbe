#pragma once

#include "core/file.h"
#include "core/text.h"

namespace gpu_native {

// Tells whether the kernel has powered a PCI device down, without waking it. Not thread-safe.
class RuntimePower {
 public:
  RuntimePower(const std::string& sysRoot, const std::string& pciAddress)
      : file_(sysRoot + "/bus/pci/devices/" + pciAddress + "/power/runtime_status") {}

  bool suspended(Nanos now) {
    if (now < awakeUntil_) return false;
    // Also "suspending".
    if (startsWith(file_.readLine().value_or(""), "suspend")) return true;
    awakeUntil_ = now + kAwakeForAtLeast;
    return false;
  }

 private:
  // Spares a fast watch a system call for each GPU and tick.
  static constexpr Nanos kAwakeForAtLeast = 100 * kMillisecond;

  HeldFile file_;
  Nanos awakeUntil_ = 0;
};

}  // namespace gpu_native
