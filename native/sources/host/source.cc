#include <cerrno>

#include "sources/host/mounts.h"

namespace gpu_native {
namespace host {
namespace {

class HostSource final : public Source {
 public:
  HostSource(const Settings& settings, ContextPtr context)
      : settings_(settings),
        roots_{settings.text("hostProc"), settings.text("hostSys"), settings.text("hostRoot")},
        context_(std::move(context)) {}

  Status scan() override {
    if (!mounts_) {
      if (!isReadable(roots_.proc)) {
        return {State::kUnavailable, cannotRead(roots_.proc, errno),
                "mount procfs there, or correct HOST_PROC"};
      }
      offerReaders();
      mounts_.emplace(roots_, settings_.list("fsTypesExclude"), context_);
    }
    std::string problem = mounts_->scan();
    return problem.empty() ? Status{} : Status{State::kDegraded, std::move(problem)};
  }

 private:
  void offerReaders() {
    context_->offer("cpu-time", createCpuTimeReader(roots_));
    context_->offer("cpu-hardware", createCpuHardwareReader(roots_));
    context_->offer("uptime", createUptimeReader(roots_));
    context_->offer("memory", createMemoryReader(roots_));
    context_->offer("paging", createPagingReader(roots_));
    context_->offer("disks", createDiskReader(roots_));
    context_->offer("network", createNetworkReader(roots_, settings_.list("netInterfaces"),
                                                   settings_.list("netInterfaceExclude")));
    context_->offer("processes", createProcessCountReader(roots_));
  }

  Settings settings_;
  Roots roots_;
  ContextPtr context_;
  std::optional<Mounts> mounts_;
};

}  // namespace
}  // namespace host

std::unique_ptr<Source> createHostSource(const Settings& settings, ContextPtr context) {
  return std::make_unique<host::HostSource>(settings, std::move(context));
}

}  // namespace gpu_native
