#include <cmath>
#include <set>

#include "core/text.h"
#include "sources/host/readers.h"

namespace gpu_native::host {
namespace {

// On x86, kernels from 4.13 to 5.17 sleep 10 ms in each read of scaling_cur_freq, but only once for
// the whole of /proc/cpuinfo.
constexpr Nanos kSleepingRead = 8 * kMillisecond;
constexpr int kSleepingReadsToSwitch = 3;

// Calls `visit(cpu, key, value)` for each line of /proc/cpuinfo.
template <typename Visit>
void forEachCpuInfo(std::string_view text, Visit visit) {
  double cpu = kUnknown;
  while (!text.empty()) {
    std::string_view line = takeLine(text);
    std::string_view key = takeUntil(line, ':');
    key = key.substr(0, key.find_last_not_of(" \t") + 1);
    const std::string_view value = takeWord(line);
    if (key == "processor") cpu = parseNumber(value);
    if (cpu < 0x1p31) visit(static_cast<int64_t>(cpu), key, value);
  }
}

double positive(double value) { return value > 0 ? value : kUnknown; }

// Frequencies and the number of cores: from sysfs where it has them, else from /proc/cpuinfo.
class CpuHardwareReader final : public Reader {
 public:
  explicit CpuHardwareReader(const Roots& roots)
      : folder_(roots.sys + "/devices/system/cpu"),
        online_(folder_ + "/online"),
        cpuInfo_(roots.proc + "/cpuinfo") {}

  Nanos shortestPeriod() const override { return 100 * kMillisecond; }

  void read(Row& row) override {
    const std::string_view online = online_.readLine().value_or("");
    if (!row.declared() || online != knownOnline_) {
      knownOnline_ = online;
      discover(row);
    }
    row.set(kCoresSlot, positive(cores_));
    if (!row.wants(kFirstFrequencySlot)) return;
    if (frequencyFiles_.empty() || !readFrequencyFiles(row)) readCpuInfo(row);
  }

 private:
  static constexpr Slot kCoresSlot = 0;
  static constexpr Slot kFirstFrequencySlot = 1;

  void discover(Row& row) {
    cpus_.clear();
    frequencyFiles_.clear();
    cores_ = 0;
    discoverInSysfs();
    discoverInCpuInfo();

    Layout layout;
    layout.add("system.cpu.physical.count");
    for (const int64_t cpu : cpus_)
      layout.add("system.cpu.frequency", {{"cpu.logical_number", cpu}});
    row.declare(std::move(layout));
  }

  void discoverInSysfs() {
    std::set<int64_t> numbers;
    for (const std::string& name : listDirectory(folder_)) {
      const double number = startsWith(name, "cpu") ? parseNumber(name.substr(3)) : kUnknown;
      if (number < 0x1p31) numbers.insert(static_cast<int64_t>(number));
    }
    std::set<std::string> cores;
    for (const int64_t number : numbers) {
      const std::string cpu = folder_ + "/cpu" + std::to_string(number);
      HeldFile siblings(cpu + "/topology/thread_siblings_list");
      if (const auto list = siblings.readLine()) cores.emplace(*list);
      const std::string frequency = cpu + "/cpufreq/scaling_cur_freq";
      if (!isReadable(frequency)) continue;
      cpus_.push_back(number);
      frequencyFiles_.emplace_back(frequency);
    }
    cores_ = static_cast<double>(cores.size());
  }

  void discoverInCpuInfo() {
    if (cores_ > 0 && !cpus_.empty()) return;
    std::set<int64_t> withFrequency;
    std::set<std::pair<std::string_view, std::string_view>> cores;
    std::string_view package;
    forEachCpuInfo(cpuInfo_.read().value_or(""), [&](int64_t cpu, auto key, auto value) {
      if (key == "cpu MHz") withFrequency.insert(cpu);
      if (key == "physical id") package = value;
      if (key == "core id") cores.emplace(package, value);
    });
    if (cores_ == 0) cores_ = static_cast<double>(cores.size());
    if (cpus_.empty()) cpus_.assign(withFrequency.begin(), withFrequency.end());
  }

  // False if the files turn out to be slow, and /proc/cpuinfo serves from now on.
  bool readFrequencyFiles(Row& row) {
    Slot slot = kFirstFrequencySlot;
    int sleepsInARow = 0;
    Nanos before = monotonicNow();
    for (HeldFile& file : frequencyFiles_) {
      std::string_view kilohertz = file.readLine().value_or("");
      row.set(slot++, positive(takeNumber(kilohertz) * 1e3));
      const Nanos after = monotonicNow();
      sleepsInARow = after - std::exchange(before, after) >= kSleepingRead ? sleepsInARow + 1 : 0;
      if (sleepsInARow == kSleepingReadsToSwitch && cpuInfoHasFrequencies()) {
        frequencyFiles_.clear();
        return false;
      }
    }
    return true;
  }

  bool cpuInfoHasFrequencies() {
    return cpuInfo_.read().value_or("").find("cpu MHz") != std::string_view::npos;
  }

  void readCpuInfo(Row& row) {
    const auto text = cpuInfo_.read();
    if (!text) return row.reportProblem(cpuInfo_.problem());
    forEachCpuInfo(*text, [&](int64_t cpu, auto key, auto value) {
      if (key != "cpu MHz") return;
      const auto found = std::lower_bound(cpus_.begin(), cpus_.end(), cpu);
      if (found == cpus_.end() || *found != cpu) return;
      const auto index = static_cast<Slot>(found - cpus_.begin());
      row.set(kFirstFrequencySlot + index, positive(std::round(parseNumber(value) * 1e6)));
    });
  }

  std::string folder_;
  HeldFile online_;
  HeldFile cpuInfo_;
  std::string knownOnline_;
  double cores_ = 0;
  std::vector<int64_t> cpus_;             // Those with a frequency, in order.
  std::vector<HeldFile> frequencyFiles_;  // One for each of `cpus_`, or none.
};

}  // namespace

std::unique_ptr<Reader> createCpuHardwareReader(const Roots& roots) {
  return std::make_unique<CpuHardwareReader>(roots);
}

}  // namespace gpu_native::host
