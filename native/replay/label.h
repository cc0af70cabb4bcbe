#pragma once

#include <string>

namespace gpu_native {

// How a capture names a call with its selectors: `nvmlDeviceGetTotalEccErrors(0,1)`.
inline std::string callLabel(const char* function, std::initializer_list<unsigned> selectors = {}) {
  std::string label = std::string(function) + "(";
  for (const unsigned selector : selectors) {
    label += (label.back() == '(' ? "" : ",") + std::to_string(selector);
  }
  return label + ")";
}

}  // namespace gpu_native
