#pragma once

#include <map>

#include "sources/host/readers.h"

namespace gpu_native::host {

// Keeps one reader on offer for each mounted file system, since each can hang alone.
class Mounts {
 public:
  Mounts(const Roots& roots, Strings excludedTypes, ContextPtr context);

  // Returns what went wrong, or nothing.
  std::string scan();

 private:
  struct Mount {
    std::string device;
    std::string type;

    bool operator==(const Mount& other) const {
      return device == other.device && type == other.type;
    }
  };
  using Table = std::map<std::string, Mount>;  // By mount point.

  Table parse(std::string_view text) const;
  bool isStorage(std::string_view mountPoint, std::string_view type) const;
  void offer(Table table);

  std::string root_;
  Strings excludedTypes_;
  ContextPtr context_;
  HeldFile file_;
  std::string knownText_;
  Table offered_;
};

}  // namespace gpu_native::host
