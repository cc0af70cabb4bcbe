#include <array>
#include <cmath>

#include "core/text.h"
#include "sources/host/readers.h"

namespace gpu_native::host {
namespace {

// The number after each of `keys` in lines of "key number".
template <size_t kCount>
std::array<double, kCount> findNumbers(std::string_view text,
                                       const std::string_view (&keys)[kCount], double scale = 1) {
  std::array<double, kCount> numbers;
  numbers.fill(kUnknown);
  for (size_t found = 0; found < kCount && !text.empty();) {
    std::string_view line = takeLine(text);
    const auto* key = std::find(keys, keys + kCount, takeWord(line));
    if (key == keys + kCount) continue;
    numbers[static_cast<size_t>(key - keys)] = takeNumber(line) * scale;
    ++found;
  }
  return numbers;
}

double nonNegative(double value) { return value >= 0 ? value : kUnknown; }

class MemoryReader final : public FileReader {
 public:
  explicit MemoryReader(const Roots& roots) : FileReader(roots.proc + "/meminfo") {}

 private:
  void parse(std::string_view text, Row& row) override {
    if (!row.declared()) {
      row.declare(Layout::of({
          {"system.memory.usage", {{"system.memory.state", "used"}}},
          {"system.memory.usage", {{"system.memory.state", "free"}}},
          {"system.memory.usage", {{"system.memory.state", "cached"}}},
          {"system.memory.usage", {{"system.memory.state", "buffers"}}},
          {"system.memory.utilization", {}},
          {"system.paging.usage", {{"system.paging.state", "used"}}},
          {"system.paging.usage", {{"system.paging.state", "free"}}},
          {"system.paging.utilization", {}},
      }));
    }
    const auto [total, free, buffers, pageCache, slabs, swap, swapFree] =
        findNumbers(text,
                    {"MemTotal:", "MemFree:", "Buffers:", "Cached:", "SReclaimable:", "SwapTotal:",
                     "SwapFree:"},
                    1024);
    // As free(1) counts it; the four states add up to the total.
    const double cached = pageCache + (std::isnan(slabs) ? 0 : slabs);
    const double used = nonNegative(total - free - buffers - cached);
    const double swapUsed = nonNegative(swap - swapFree);
    row.setAll({used, free, cached, buffers, used / total, swapUsed, swapFree, swapUsed / swap});
  }
};

class PagingReader final : public FileReader {
 public:
  explicit PagingReader(const Roots& roots) : FileReader(roots.proc + "/vmstat") {}

 private:
  void parse(std::string_view text, Row& row) override {
    if (!row.declared()) {
      row.declare(Layout::of({
          {"system.paging.faults", {{"system.paging.fault.type", "major"}}},
          {"system.paging.faults", {{"system.paging.fault.type", "minor"}}},
          {"system.paging.operations", {{"system.paging.direction", "in"}}},
          {"system.paging.operations", {{"system.paging.direction", "out"}}},
      }));
    }
    const auto [faults, major, in, out] =
        findNumbers(text, {"pgfault", "pgmajfault", "pswpin", "pswpout"});
    // A fault counts as major some time after it counts at all, so the difference can step back.
    const double minor = nonNegative(faults - major);
    mostMinorFaults_ = std::fmax(mostMinorFaults_, minor);
    row.setAll({major, std::isnan(minor) ? kUnknown : mostMinorFaults_, in, out});
  }

  double mostMinorFaults_ = 0;
};

}  // namespace

std::unique_ptr<Reader> createMemoryReader(const Roots& roots) {
  return std::make_unique<MemoryReader>(roots);
}

std::unique_ptr<Reader> createPagingReader(const Roots& roots) {
  return std::make_unique<PagingReader>(roots);
}

}  // namespace gpu_native::host
