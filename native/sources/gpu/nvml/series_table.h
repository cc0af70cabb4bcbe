#pragma once

#include <functional>
#include <limits>

#include "sources/gpu/nvml/query.h"

namespace gpu_native::nvml {

// One way to get a number from a query.
struct Way {
  using Derive = std::function<double(const Outputs&)>;

  Way(Query query, size_t output = 0)
      : query(query), derive([output](const Outputs& outputs) { return outputs[output]; }) {}
  Way(Query query, Derive derive) : query(query), derive(std::move(derive)) {}

  Query query;
  Derive derive;
};

// From NVML's unit to the base unit. A result outside the physical range is unknown.
struct Scale {
  // Kept apart because 627400 / 1000 is 627.4, and 627400 * 0.001 is not.
  double times = 1;
  double over = 1;
  double lowest = 0;
  double highest = std::numeric_limits<double>::max();
};

constexpr Scale kCount{};
constexpr Scale kFlag{1, 1, 0, 1};

// Numbers to get from one GPU, each with its ways in order of preference.
class SeriesTable {
 public:
  using Input = size_t;

  // A number for the reader's own use.
  Input input(Scale scale, std::vector<Way> ways);
  // A number that is a series as it stands.
  Input series(const char* metric, Attributes attributes, Scale scale, std::vector<Way> ways);

  // Finds the first way that works for each number. A table is surveyed and declared once.
  Outcome survey(const Api& api, Device device);
  bool has(Input input) const { return entries_[input].way != kNoWay; }
  std::string whyNot(Input input) const;
  // Adds the series that have a way, and the reasons for the others.
  void declareInto(Layout& layout);

  void need(Input input);
  // Asks for the wanted series and the needed inputs, and sets the series' slots.
  Outcome read(const Api& api, Device device, Row& row);
  // Valid after a read that needed it.
  double value(Input input) const;

 private:
  static constexpr size_t kNoWay = std::numeric_limits<size_t>::max();

  struct Entry {
    const char* metric;
    Attributes attributes;
    Scale scale;
    std::vector<Way> ways;
    std::vector<size_t> queries{};  // One for each way.
    size_t way = kNoWay;
    Return refusal = kNotSupported;
  };

  double valueBy(const Entry& entry, size_t way) const;
  bool consider(Entry& entry, size_t way);

  QuerySet queries_;
  std::vector<Entry> entries_;
  std::vector<Input> bySlot_;  // The entries of the slots from `firstSlot_` on.
  Slot firstSlot_ = 0;
};

}  // namespace gpu_native::nvml
