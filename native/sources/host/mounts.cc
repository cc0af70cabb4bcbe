#include "sources/host/mounts.h"

#include <sys/statvfs.h>

#include <cerrno>

#include "core/text.h"

namespace gpu_native::host {
namespace {

constexpr size_t kMostMounts = 256;
constexpr size_t kSeriesPerMount = 3;
constexpr char kOverflowReader[] = "mounts past the limit";

// Asking an autofs mount point would mount it.
constexpr std::string_view kPseudoTypes[] = {
    "autofs",          "binfmt_misc", "bpf",         "cgroup",     "cgroup2",
    "configfs",        "debugfs",     "devpts",      "devtmpfs",   "efivarfs",
    "fuse.gvfsd-fuse", "fuse.lxcfs",  "fuse.portal", "fusectl",    "hugetlbfs",
    "mqueue",          "nfsd",        "nsfs",        "proc",       "pstore",
    "ramfs",           "rootfs",      "rpc_pipefs",  "securityfs", "selinuxfs",
    "sysfs",           "tracefs",
};
// Each container and pod brings mounts of its own in these.
constexpr std::string_view kRuntimeFolders[] = {
    "/proc/",
    "/sys/",
    "/dev/",
    "/run/containerd/",
    "/run/credentials/",
    "/run/docker/",
    "/run/user/",
    "/var/lib/containers/storage/",
    "/var/lib/docker/",
    "/var/lib/kubelet/pods/",
};

// The kernel writes a space, tab, newline or backslash as three octal digits.
std::string unescape(std::string_view field) {
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    const std::string_view digits = field.substr(i + 1, 3);
    if (field[i] == '\\' && digits.size() == 3 &&
        digits.find_first_not_of("01234567") == digits.npos) {
      text += static_cast<char>((digits[0] - '0') * 64 + (digits[1] - '0') * 8 + (digits[2] - '0'));
      i += 3;
    } else {
      text += field[i];
    }
  }
  return text;
}

std::string readerName(const std::string& mountPoint) { return "mount " + mountPoint; }

// By path: a descriptor that stayed open would keep the file system from being unmounted.
class MountReader final : public Reader {
 public:
  MountReader(std::string path, Attributes attributes)
      : path_(std::move(path)), attributes_(std::move(attributes)) {}

  // Each read may be a request to a file server.
  Nanos shortestPeriod() const override { return 100 * kMillisecond; }

  void read(Row& row) override {
    if (!row.declared()) {
      row.declare(Layout::of(
          {
              {"system.filesystem.usage", {{"system.filesystem.state", "used"}}},
              {"system.filesystem.usage", {{"system.filesystem.state", "free"}}},
              {"system.filesystem.utilization", {}},
          },
          attributes_));
    }
    struct statvfs usage {};
    if (statvfs(path_.c_str(), &usage) != 0) {
      // Other users' mounts are closed to us as a matter of course.
      if (errno != EACCES && errno != ENOENT) row.reportProblem(cannotRead(path_, errno));
      return;
    }
    if (usage.f_blocks == 0 || usage.f_bfree > usage.f_blocks) return;
    const auto blockSize = static_cast<double>(usage.f_frsize);
    const double used = static_cast<double>(usage.f_blocks - usage.f_bfree) * blockSize;
    // As df(1) does, this leaves out the blocks reserved for root.
    const double free = static_cast<double>(usage.f_bavail) * blockSize;
    row.setAll({used, free, used / (used + free)});
  }

 private:
  std::string path_;
  Attributes attributes_;
};

class OverflowReader final : public Reader {
 public:
  explicit OverflowReader(size_t series) : series_(series) {}

  void read(Row& row) override {
    if (row.declared()) return;
    Layout layout;
    layout.drop(series_);
    row.declare(std::move(layout));
  }

 private:
  size_t series_;
};

}  // namespace

Mounts::Mounts(const Roots& roots, Strings excludedTypes, ContextPtr context)
    : root_(roots.root == "/" ? "" : roots.root),
      excludedTypes_(std::move(excludedTypes)),
      context_(std::move(context)),
      file_(roots.namespacedFile("mounts")) {}

std::string Mounts::scan() {
  const auto text = file_.read();
  if (text.value_or("") != knownText_) {
    knownText_ = text.value_or("");
    offer(parse(knownText_));
  }
  return text ? "" : file_.problem();
}

Mounts::Table Mounts::parse(std::string_view text) const {
  Table table;
  while (!text.empty()) {
    std::string_view line = takeLine(text);
    std::string device = unescape(takeUntil(line, ' '));
    const std::string mountPoint = unescape(takeUntil(line, ' '));
    const std::string_view type = takeWord(line);
    // A later mount hides an earlier one at the same place.
    table.erase(mountPoint);
    if (isStorage(mountPoint, type)) table[mountPoint] = {std::move(device), std::string(type)};
  }
  return table;
}

bool Mounts::isStorage(std::string_view mountPoint, std::string_view type) const {
  if (type.empty() || !startsWith(mountPoint, "/") || contains(excludedTypes_, type)) return false;
  if (std::count(std::begin(kPseudoTypes), std::end(kPseudoTypes), type) > 0) return false;
  // Data loaders fail when this one fills up.
  if (mountPoint == "/dev/shm") return true;
  return std::none_of(std::begin(kRuntimeFolders), std::end(kRuntimeFolders),
                      [&](std::string_view folder) { return startsWith(mountPoint, folder); });
}

void Mounts::offer(Table table) {
  if (table.size() > kMostMounts) {
    const size_t dropped = (table.size() - kMostMounts) * kSeriesPerMount;
    table.erase(std::next(table.begin(), kMostMounts), table.end());
    context_->offer(kOverflowReader, std::make_unique<OverflowReader>(dropped));
  } else {
    context_->withdraw(kOverflowReader);
  }
  for (const auto& [mountPoint, mount] : offered_) {
    if (table.count(mountPoint) == 0) context_->withdraw(readerName(mountPoint));
  }
  for (const auto& [mountPoint, mount] : table) {
    const auto known = offered_.find(mountPoint);
    if (known != offered_.end() && known->second == mount) continue;
    Attributes attributes = {{"system.device", mount.device},
                             {"system.filesystem.mountpoint", mountPoint},
                             {"system.filesystem.type", mount.type}};
    context_->offer(readerName(mountPoint),
                    std::make_unique<MountReader>(root_ + mountPoint, std::move(attributes)));
  }
  offered_ = std::move(table);
}

}  // namespace gpu_native::host
