#pragma once

#include "core/file.h"
#include "core/text.h"

namespace gpu_native {

// Tells whether the kernel has powered a PCI device down, without waking it. Not thread-safe.
class RuntimePower {
 public:
  RuntimePower(const std::string& sysRoot, const std::string& pciAddress)
      : file_(sysRoot + "/bus/pci/devices/" + pciAddress + "/power/runtime_status") {}

  // Also while it is "suspending".
  bool suspended() { return startsWith(file_.readLine().value_or(""), "suspend"); }

 private:
  HeldFile file_;
};

}  // namespace gpu_native
