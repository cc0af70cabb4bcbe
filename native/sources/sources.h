#pragma once

#include <vector>

#include "core/source.h"

namespace gpu_native {

// Throws for a feature that has no source.
std::vector<const SourceType*> findSourceTypes(const Strings& features);

}  // namespace gpu_native
