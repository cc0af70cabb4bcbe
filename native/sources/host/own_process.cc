// `process.*`: the process that the collector runs in. HOST_PROC does not apply to it.

#include <sys/resource.h>
#include <sys/stat.h>

#include "core/text.h"
#include "core/window.h"
#include "sources/host/process_stat.h"
#include "sources/host/readers.h"

namespace gpu_native {
namespace host {
namespace {

double seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec * 1000000 + time.tv_usec) / 1e6;
}

class OwnProcessReader final : public Reader {
 public:
  void read(Row& row) override {
    if (!row.declared()) {
      row.declare(Layout::of({
          {"process.cpu.time", {{"cpu.mode", "user"}}},
          {"process.cpu.time", {{"cpu.mode", "system"}}},
          {"process.cpu.utilization", {}},
          {"process.thread.count", {}},
          {"process.memory.virtual", {}},
          {"process.memory.usage", {}},
          {"process.unix.file_descriptor.count", {}},
      }));
    }
    readCpu(row);
    if (row.wants(kThreads) || row.wants(kVirtual) || row.wants(kResident)) readStat(row);
    if (row.wants(kDescriptors)) row.set(kDescriptors, countDescriptors());
  }

 private:
  enum : Slot { kUser, kSystem, kUtilization, kThreads, kVirtual, kResident, kDescriptors };

  void readCpu(Row& row) {
    rusage usage{};
    if (getrusage(RUSAGE_SELF, &usage) != 0) return;
    row.set(kUser, seconds(usage.ru_utime));
    row.set(kSystem, seconds(usage.ru_stime));
    const double used = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    if (const auto* earlier = window_.advance(used, row.startedAt())) {
      row.set(kUtilization, (used - earlier->reading) / toSeconds(row.startedAt() - earlier->time));
    }
  }

  void readStat(Row& row) {
    const auto text = stat_.read();
    if (!text) return row.reportProblem(stat_.problem());
    // Fields 20, 23 and 24 of proc(5).
    std::string_view fields = fieldsAfterName(*text);
    skipWords(fields, 17);
    row.set(kThreads, takeNumber(fields));
    skipWords(fields, 2);
    row.set(kVirtual, takeNumber(fields));
    row.set(kResident, takeNumber(fields) * getpagesize());
  }

  double countDescriptors() {
    if (!descriptors_.rewind()) return kUnknown;
    // From Linux 6.2 the folder's size is the count, which spares listing it.
    struct stat status {};
    if (fstat(descriptors_.descriptor(), &status) == 0 && status.st_size > 0) {
      return static_cast<double>(status.st_size);
    }
    double count = 0;
    while (descriptors_.next()) ++count;
    return count;
  }

  HeldFile stat_{"/proc/self/stat"};
  HeldDirectory descriptors_{"/proc/self/fd"};
  Window<double> window_;
};

class OwnProcessSource final : public Source {
 public:
  explicit OwnProcessSource(SourceContext& context) {
    context.offer("own-process", std::make_unique<OwnProcessReader>());
  }

  Status scan() override { return {}; }
};

}  // namespace
}  // namespace host

std::unique_ptr<Source> createOwnProcessSource(const Settings&, ContextPtr context) {
  return std::make_unique<host::OwnProcessSource>(*context);
}

}  // namespace gpu_native
