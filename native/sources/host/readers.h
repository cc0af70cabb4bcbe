// The readers behind `system.*`.

#pragma once

#include <unistd.h>

#include "core/file.h"
#include "core/source.h"

namespace gpu_native::host {

struct Roots {
  std::string proc;
  std::string sys;
  std::string root;

  // A file that differs between namespaces. In another tree than our own /proc, such as the host's
  // seen from a container, the view of process 1 is the machine's.
  std::string namespacedFile(const std::string& name) const {
    for (const char* folder : {proc == "/proc" ? "/self/" : "/1/", "/self/"}) {
      if (isReadable(proc + folder + name)) return proc + folder + name;
    }
    return proc + "/" + name;
  }
};

inline double ticksPerSecond() { return static_cast<double>(sysconf(_SC_CLK_TCK)); }

// A reader of one text file.
class FileReader : public Reader {
 public:
  explicit FileReader(std::string path) : file_(std::move(path)) {}

  void read(Row& row) final {
    if (const auto text = file_.read()) {
      parse(*text, row);
    } else {
      row.reportProblem(file_.problem());
    }
  }

 private:
  virtual void parse(std::string_view text, Row& row) = 0;

  HeldFile file_;
};

std::unique_ptr<Reader> createCpuTimeReader(const Roots& roots);
std::unique_ptr<Reader> createCpuHardwareReader(const Roots& roots);
std::unique_ptr<Reader> createUptimeReader(const Roots& roots);
std::unique_ptr<Reader> createMemoryReader(const Roots& roots);
std::unique_ptr<Reader> createPagingReader(const Roots& roots);
std::unique_ptr<Reader> createDiskReader(const Roots& roots);
std::unique_ptr<Reader> createNetworkReader(const Roots& roots, Strings only, Strings excluded);
std::unique_ptr<Reader> createProcessCountReader(const Roots& roots);

}  // namespace gpu_native::host
