#include <array>
#include <cmath>

#include "core/text.h"
#include "core/window.h"
#include "sources/host/readers.h"

namespace gpu_native::host {
namespace {

// The columns of /proc/stat. The two for guests that follow are already part of user and nice.
constexpr const char* kModes[] = {"user",   "nice",      "system",  "idle",
                                  "iowait", "interrupt", "softirq", "steal"};
constexpr size_t kIdle = 3;
constexpr size_t kIowait = 4;
constexpr int64_t kAllCpus = -1;
constexpr size_t kMostCpus = 8192;
// The kernel's idle and iowait times can step back a little. A larger step is a real reset.
constexpr double kLargestJitterSeconds = 3;

struct Cpu {
  int64_t number;
  std::array<double, std::size(kModes)> ticks;
};

// In the order of their numbers, the total first.
using Cpus = std::vector<Cpu>;

const Cpu* findCpu(const Cpus& cpus, int64_t number) {
  const auto found =
      std::lower_bound(cpus.begin(), cpus.end(), number,
                       [](const Cpu& cpu, int64_t wanted) { return cpu.number < wanted; });
  return found != cpus.end() && found->number == number ? &*found : nullptr;
}

double utilization(const Cpu& now, const Cpu* before) {
  if (!before) return kUnknown;
  double total = 0;
  double idle = 0;
  for (size_t mode = 0; mode < now.ticks.size(); ++mode) {
    const double elapsed = now.ticks[mode] - before->ticks[mode];
    if (std::isnan(elapsed) && mode > kIowait) continue;
    if (!(elapsed >= 0)) return kUnknown;
    total += elapsed;
    if (mode == kIdle || mode == kIowait) idle += elapsed;
  }
  return (total - idle) / total;
}

class CpuTimeReader final : public FileReader {
 public:
  explicit CpuTimeReader(const Roots& roots) : FileReader(roots.proc + "/stat") {}

  Nanos shortestPeriod() const override { return static_cast<Nanos>(kSecond / ticksPerSecond_); }

 private:
  void parse(std::string_view text, Row& row) override {
    std::swap(cpus_, previous_);
    parseCpus(text);
    const auto sameNumber = [](const Cpu& a, const Cpu& b) { return a.number == b.number; };
    if (!row.declared() ||
        !std::equal(cpus_.begin(), cpus_.end(), previous_.begin(), previous_.end(), sameNumber)) {
      declare(row);
    }

    const auto* earlier = window_.advance(cpus_, row.startedAt());
    Slot slot = 0;
    double online = 0;
    for (const Cpu& cpu : cpus_) {
      if (earlier) row.set(slot, utilization(cpu, findCpu(earlier->reading, cpu.number)));
      ++slot;
      if (cpu.number == kAllCpus) continue;
      ++online;
      for (const double ticks : cpu.ticks) row.set(slot++, ticks / ticksPerSecond_);
    }
    if (online > 0) row.set(slot, online);
  }

  void parseCpus(std::string_view text) {
    cpus_.clear();
    while (!text.empty()) {
      std::string_view line = takeLine(text);
      if (!startsWith(line, "cpu")) continue;
      const std::string_view suffix = takeWord(line).substr(3);
      const double number = suffix.empty() ? kAllCpus : parseNumber(suffix);
      if (!(number < kMostCpus) ||
          (!cpus_.empty() && number <= static_cast<double>(cpus_.back().number)))
        continue;

      Cpu& cpu = cpus_.emplace_back();
      cpu.number = static_cast<int64_t>(number);
      for (double& ticks : cpu.ticks) ticks = takeNumber(line);
      if (const Cpu* before = findCpu(previous_, cpu.number)) holdThroughJitter(cpu, *before);
    }
  }

  void holdThroughJitter(Cpu& cpu, const Cpu& before) const {
    for (size_t mode = 0; mode < cpu.ticks.size(); ++mode) {
      const double stepBack = before.ticks[mode] - cpu.ticks[mode];
      if (stepBack > 0 && stepBack < kLargestJitterSeconds * ticksPerSecond_) {
        cpu.ticks[mode] = before.ticks[mode];
      }
    }
  }

  void declare(Row& row) const {
    Layout layout;
    for (const Cpu& cpu : cpus_) {
      if (cpu.number == kAllCpus) {
        layout.add("system.cpu.utilization");
        continue;
      }
      const Attribute number = {"cpu.logical_number", cpu.number};
      layout.add("system.cpu.utilization", {number});
      for (const char* mode : kModes) layout.add("system.cpu.time", {number, {"cpu.mode", mode}});
    }
    layout.add("system.cpu.logical.count");
    row.declare(std::move(layout));
  }

  const double ticksPerSecond_ = ticksPerSecond();
  Cpus cpus_;
  Cpus previous_;
  Window<Cpus> window_;
};

class UptimeReader final : public FileReader {
 public:
  explicit UptimeReader(const Roots& roots) : FileReader(roots.proc + "/uptime") {}

 private:
  void parse(std::string_view text, Row& row) override {
    if (!row.declared()) row.declare(Layout::of({{"system.uptime", {}}}));
    row.set(0, takeNumber(text));
  }
};

}  // namespace

std::unique_ptr<Reader> createCpuTimeReader(const Roots& roots) {
  return std::make_unique<CpuTimeReader>(roots);
}

std::unique_ptr<Reader> createUptimeReader(const Roots& roots) {
  return std::make_unique<UptimeReader>(roots);
}

}  // namespace gpu_native::host
