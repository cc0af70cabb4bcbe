// Files with one line of counters for each device: /proc/diskstats and /proc/net/dev.

#include <array>

#include "core/text.h"
#include "sources/host/readers.h"

namespace gpu_native::host {
namespace {

constexpr size_t kMostDevices = 512;

struct Column {
  size_t position;  // Among the numbers after the name.
  const char* metric;
  const char* direction;
  double scale = 1;
};

struct TableFormat {
  const char* nameAttribute;
  const char* directionAttribute;
  std::vector<Column> columns;
};

class TableReader : public FileReader {
 public:
  TableReader(std::string path, TableFormat format)
      : FileReader(std::move(path)), format_(std::move(format)) {}

 private:
  struct Device {
    std::string_view name;
    std::string_view numbers;
  };

  // Leaves the numbers in `line`. Returns nothing for a line to skip.
  virtual std::string_view takeName(std::string_view& line) const = 0;

  void parse(std::string_view text, Row& row) override {
    devices_.clear();
    size_t dropped = 0;
    while (!text.empty()) {
      std::string_view line = takeLine(text);
      const std::string_view name = takeName(line);
      if (name.empty()) continue;
      if (devices_.size() < kMostDevices) {
        devices_.push_back({name, line});
      } else {
        ++dropped;
      }
    }
    const auto sameName = [](const Device& device, const std::string& name) {
      return device.name == name;
    };
    if (!row.declared() || dropped != dropped_ ||
        !std::equal(devices_.begin(), devices_.end(), names_.begin(), names_.end(), sameName)) {
      dropped_ = dropped;
      declare(row);
    }

    Slot slot = 0;
    for (Device& device : devices_) {
      std::array<double, 12> numbers;
      for (double& number : numbers) number = takeNumber(device.numbers);
      for (const Column& column : format_.columns)
        row.set(slot++, numbers[column.position] * column.scale);
    }
  }

  void declare(Row& row) {
    names_.clear();
    Layout layout;
    for (const Device& device : devices_) {
      const std::string& name = names_.emplace_back(device.name);
      for (const Column& column : format_.columns) {
        layout.add(column.metric,
                   {{format_.nameAttribute, name}, {format_.directionAttribute, column.direction}});
      }
    }
    for (const Column& column : format_.columns) layout.expect(column.metric);
    layout.drop(dropped_ * format_.columns.size());
    row.declare(std::move(layout));
  }

  TableFormat format_;
  std::vector<Device> devices_;
  Strings names_;
  size_t dropped_ = 0;
};

class DiskReader final : public TableReader {
 public:
  explicit DiskReader(const Roots& roots) : TableReader(roots.proc + "/diskstats", format()) {}

 private:
  static TableFormat format() {
    // The file's sector is 512 bytes, whatever the device's own is.
    return {"system.device",
            "disk.io.direction",
            {
                {2, "system.disk.io", "read", 512},
                {6, "system.disk.io", "write", 512},
                {0, "system.disk.operations", "read"},
                {4, "system.disk.operations", "write"},
            }};
  }

  std::string_view takeName(std::string_view& line) const override {
    skipWords(line, 2);
    const std::string_view name = takeWord(line);
    const bool neverUsed = line.find_first_of("123456789") == std::string_view::npos;
    return neverUsed ? std::string_view() : name;
  }
};

class NetworkReader final : public TableReader {
 public:
  NetworkReader(const Roots& roots, Strings only, Strings excluded)
      : TableReader(roots.namespacedFile("net/dev"), format()),
        only_(std::move(only)),
        excluded_(std::move(excluded)) {}

 private:
  static TableFormat format() {
    return {"network.interface.name",
            "network.io.direction",
            {
                {0, "system.network.io", "receive"},
                {1, "system.network.packet.count", "receive"},
                {2, "system.network.errors", "receive"},
                {3, "system.network.packet.dropped", "receive"},
                {8, "system.network.io", "transmit"},
                {9, "system.network.packet.count", "transmit"},
                {10, "system.network.errors", "transmit"},
                {11, "system.network.packet.dropped", "transmit"},
            }};
  }

  std::string_view takeName(std::string_view& line) const override {
    const size_t colon = line.rfind(':');
    if (colon == std::string_view::npos) return {};
    std::string_view head = line.substr(0, colon);
    line.remove_prefix(colon + 1);
    const std::string_view name = takeWord(head);
    const bool wanted = (only_.empty() || contains(only_, name)) && !contains(excluded_, name);
    return wanted ? name : std::string_view();
  }

  Strings only_;
  Strings excluded_;
};

}  // namespace

std::unique_ptr<Reader> createDiskReader(const Roots& roots) {
  return std::make_unique<DiskReader>(roots);
}

std::unique_ptr<Reader> createNetworkReader(const Roots& roots, Strings only, Strings excluded) {
  return std::make_unique<NetworkReader>(roots, std::move(only), std::move(excluded));
}

}  // namespace gpu_native::host
