// `process.tree.*`: the process `treePid` and its descendants. Their ids are those of our own
// namespace, so HOST_PROC does not apply.

#include <array>
#include <cerrno>
#include <cmath>
#include <unordered_map>

#include "core/text.h"
#include "sources/host/process_stat.h"
#include "sources/host/readers.h"

namespace gpu_native {
namespace host {
namespace {

constexpr size_t kMostMembers = 4096;

using Pid = int64_t;
// 0 until the command has been started.
using RootPtr = std::shared_ptr<std::atomic<Pid>>;

enum : Slot { kUser, kSystem, kDiskRead, kDiskWrite, kRead, kWrite, kMemory, kCount };
// A process's own, with those of the children that it has waited for.
using Totals = std::array<double, kMemory>;

std::string procFile(Pid pid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/" + name;
}

struct Member {
  explicit Member(Pid id) : pid(id), stat(procFile(id, "stat")), io(procFile(id, "io")) {}

  Pid pid;
  Pid parent = 0;
  HeldFile stat;
  HeldFile io;
  double startTicks = kUnknown;
  Totals totals{};
  double residentBytes = 0;
  bool ended = false;
};

class ProcessTreeReader final : public Reader {
 public:
  explicit ProcessTreeReader(RootPtr root) : root_(std::move(root)) {}

  // It lists /proc.
  Nanos shortestPeriod() const override { return 100 * kMillisecond; }

  void read(Row& row) override {
    if (!row.declared()) declare(row);
    if (!rooted_ && *root_ == 0) return row.skip();
    if (!std::exchange(rooted_, true)) join(*root_);
    if (!proc_.rewind()) return row.reportProblem(cannotRead(proc_.path(), errno));
    findDescendants();
    // Parents first: a child that is waited for meanwhile is then missed once, not counted twice.
    for (const auto& member : members_) refresh(*member);
    retireEnded();

    Totals sum = departed_;
    double residentBytes = 0;
    for (const auto& member : members_) {
      add(sum, member->totals);
      residentBytes += member->residentBytes;
    }
    for (Slot slot = 0; slot < sum.size(); ++slot) {
      reported_[slot] = std::max(reported_[slot], sum[slot]);
      if (slot <= kSystem || ioReadable_) row.set(slot, reported_[slot]);
    }
    row.set(kMemory, residentBytes);
    row.set(kCount, static_cast<double>(members_.size()));
  }

 private:
  static void declare(Row& row) {
    row.declare(Layout::of({
        {"process.tree.cpu.time", {{"cpu.mode", "user"}}},
        {"process.tree.cpu.time", {{"cpu.mode", "system"}}},
        {"process.tree.disk.io", {{"disk.io.direction", "read"}}},
        {"process.tree.disk.io", {{"disk.io.direction", "write"}}},
        {"process.tree.io", {{"disk.io.direction", "read"}}},
        {"process.tree.io", {{"disk.io.direction", "write"}}},
        {"process.tree.memory.usage", {}},
        {"process.tree.processes", {}},
    }));
  }

  static void add(Totals& sum, const Totals& more) {
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i];
  }

  void join(Pid pid) { byPid_[pid] = members_.emplace_back(std::make_unique<Member>(pid)).get(); }

  // Only a process that is new since the last listing is opened.
  void findDescendants() {
    std::vector<std::pair<Pid, Pid>> newcomers;
    listed_.clear();
    while (const char* name = proc_.next()) {
      const double number = parseNumber(name);
      if (std::isnan(number)) continue;
      const auto pid = static_cast<Pid>(number);
      listed_.push_back(pid);
      if (std::binary_search(known_.begin(), known_.end(), pid) || byPid_.count(pid) > 0) continue;
      // A script that starts its own sidecar is that sidecar's parent.
      if (pid != getpid()) newcomers.emplace_back(pid, parentOf(pid));
    }
    std::sort(listed_.begin(), listed_.end());
    std::swap(listed_, known_);

    // Ids wrap, so a child may be listed before its parent.
    for (size_t before = 0; before != members_.size();) {
      before = members_.size();
      for (const auto& [pid, parent] : newcomers) {
        if (byPid_.count(parent) > 0 && byPid_.count(pid) == 0 && members_.size() < kMostMembers)
          join(pid);
      }
    }
  }

  static Pid toPid(double number) { return std::isnan(number) ? 0 : static_cast<Pid>(number); }

  static Pid parentOf(Pid pid) {
    HeldFile stat(procFile(pid, "stat"));
    std::string_view fields = fieldsAfterName(stat.readLine().value_or(""));
    skipWords(fields, 1);
    return toPid(takeNumber(fields));
  }

  // Fields 4, 14 to 17, 22 and 24 of proc(5).
  void refresh(Member& member) {
    std::string_view fields = fieldsAfterName(member.stat.read().value_or(""));
    skipWords(fields, 1);
    const Pid parent = toPid(takeNumber(fields));
    skipWords(fields, 9);
    double ticks[4];
    for (double& field : ticks) field = takeNumber(fields);
    skipWords(fields, 4);
    const double startTicks = takeNumber(fields);
    if (std::isnan(member.startTicks)) member.startTicks = startTicks;
    // Another start is another process with the same id.
    member.ended = startTicks != member.startTicks;
    if (member.ended) return;

    member.parent = parent;
    member.totals[kUser] = (ticks[0] + ticks[2]) / ticksPerSecond_;
    member.totals[kSystem] = (ticks[1] + ticks[3]) / ticksPerSecond_;
    skipWords(fields, 1);
    member.residentBytes = takeNumber(fields) * getpagesize();
    refreshIo(member);
  }

  void refreshIo(Member& member) {
    const std::pair<std::string_view, Slot> names[] = {{"rchar:", kRead},
                                                       {"wchar:", kWrite},
                                                       {"read_bytes:", kDiskRead},
                                                       {"write_bytes:", kDiskWrite}};
    for (std::string_view text = member.io.read().value_or(""); !text.empty();) {
      const std::string_view word = takeWord(text);
      const double bytes = takeNumber(text);
      for (const auto& [name, slot] : names) {
        if (word == name && !std::isnan(bytes)) member.totals[slot] = bytes;
      }
      ioReadable_ = true;
    }
  }

  // What a process used goes on in the totals of an ancestor that waited for it, or else here.
  void retireEnded() {
    for (const auto& member : members_) {
      if (member->ended && !hasLivingAncestor(*member)) add(departed_, member->totals);
    }
    const auto forget = [&](const auto& member) {
      return member->ended && byPid_.erase(member->pid) > 0;
    };
    members_.erase(std::remove_if(members_.begin(), members_.end(), forget), members_.end());
  }

  bool hasLivingAncestor(const Member& member) const {
    auto ancestor = byPid_.find(member.parent);
    for (size_t depth = 0; ancestor != byPid_.end() && depth < members_.size(); ++depth) {
      if (!ancestor->second->ended) return true;
      ancestor = byPid_.find(ancestor->second->parent);
    }
    return false;
  }

  const double ticksPerSecond_ = ticksPerSecond();
  RootPtr root_;
  bool rooted_ = false;
  HeldDirectory proc_{"/proc"};
  std::vector<Pid> known_;  // Sorted.
  std::vector<Pid> listed_;
  std::vector<std::unique_ptr<Member>> members_;  // Each after its parent.
  std::unordered_map<Pid, Member*> byPid_;
  Totals departed_{};
  Totals reported_{};
  bool ioReadable_ = false;
};

class ProcessTreeSource final : public Source {
 public:
  ProcessTreeSource(const Settings& settings, SourceContext& context) {
    update(settings);
    context.offer("process-tree", std::make_unique<ProcessTreeReader>(root_));
  }

  void update(const Settings& settings) override {
    *root_ = static_cast<Pid>(settings.number("treePid"));
  }

  Status scan() override { return {}; }

 private:
  RootPtr root_ = std::make_shared<std::atomic<Pid>>(0);
};

}  // namespace
}  // namespace host

std::unique_ptr<Source> createProcessTreeSource(const Settings& settings, ContextPtr context) {
  return std::make_unique<host::ProcessTreeSource>(settings, *context);
}

}  // namespace gpu_native
