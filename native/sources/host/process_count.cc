#include <fcntl.h>

#include <cerrno>
#include <cstdio>

#include "core/text.h"
#include "sources/host/process_stat.h"
#include "sources/host/readers.h"

namespace gpu_native::host {
namespace {

class ProcessCountReader final : public Reader {
 public:
  explicit ProcessCountReader(const Roots& roots) : proc_(roots.proc) {}

  // It opens a file for each process.
  Nanos shortestPeriod() const override { return kSecond; }

  void read(Row& row) override {
    if (!proc_.rewind()) return row.reportProblem(cannotRead(proc_.path(), errno));
    if (!row.declared()) {
      Layout layout;
      for (const char* state : {"running", "sleeping", "stopped", "defunct"}) {
        layout.add("system.process.count", {{"process.state", state}});
      }
      row.declare(std::move(layout));
    }
    double running = 0, sleeping = 0, stopped = 0, defunct = 0;
    while (const char* name = proc_.next()) {
      switch (stateOf(name)) {
        case '\0': break;
        case 'R': ++running; break;
        case 'T':
        case 't': ++stopped; break;
        case 'Z':
        case 'X': ++defunct; break;
        default: ++sleeping;
      }
    }
    // This process exists, so a count of none means that they are hidden.
    if (running + sleeping + stopped + defunct > 0)
      row.setAll({running, sleeping, stopped, defunct});
  }

 private:
  // Nothing for what is not a process, or has just ended.
  char stateOf(const char* name) const {
    if (*name < '0' || *name > '9') return '\0';
    char text[300];
    std::snprintf(text, sizeof text, "%s/stat", name);
    const int file = openat(proc_.descriptor(), text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return '\0';
    const ssize_t size = ::read(file, text, sizeof text);
    close(file);
    std::string_view fields =
        fieldsAfterName({text, static_cast<size_t>(std::max<ssize_t>(size, 0))});
    const std::string_view state = takeWord(fields);
    return state.empty() ? '\0' : state[0];
  }

  HeldDirectory proc_;
};

}  // namespace

std::unique_ptr<Reader> createProcessCountReader(const Roots& roots) {
  return std::make_unique<ProcessCountReader>(roots);
}

}  // namespace gpu_native::host
