#include "sources/gpu/nvml/series_table.h"

#include <cmath>

#include "sources/gpu/nvml/codes.h"

namespace gpu_native::nvml {

SeriesTable::Input SeriesTable::input(Scale scale, std::vector<Way> ways) {
  return series(nullptr, {}, scale, std::move(ways));
}

SeriesTable::Input SeriesTable::series(const char* metric, Attributes attributes, Scale scale,
                                       std::vector<Way> ways) {
  Entry entry{metric, std::move(attributes), scale, std::move(ways)};
  for (const Way& way : entry.ways) entry.queries.push_back(queries_.add(way.query));
  if (entry.ways.empty()) entry.refusal = kFunctionNotFound;
  entries_.push_back(std::move(entry));
  return entries_.size() - 1;
}

Outcome SeriesTable::survey(const Api& api, Device device) {
  std::vector<Entry*> open;
  for (Entry& entry : entries_) {
    if (!entry.ways.empty()) open.push_back(&entry);
  }
  for (size_t way = 0; !open.empty(); ++way) {
    for (const Entry* entry : open) queries_.need(entry->queries[way]);
    const Outcome outcome = queries_.run(api, device);
    if (outcome.lost) return outcome;
    const auto settled = [&](Entry* entry) {
      return consider(*entry, way) || way + 1 == entry->ways.size();
    };
    open.erase(std::remove_if(open.begin(), open.end(), settled), open.end());
  }
  return {};
}

// True if the way works now. One that may work later is kept unless a further one works now.
bool SeriesTable::consider(Entry& entry, size_t way) {
  const Return code = queries_.answer(entry.queries[way]).code;
  const bool works = !std::isnan(valueBy(entry, way));
  if (works || (entry.way == kNoWay && !meansUnsupported(code))) entry.way = way;
  if (way == 0 || code != kFunctionNotFound) entry.refusal = code;
  return works;
}

std::string SeriesTable::whyNot(Input input) const { return describe(entries_[input].refusal); }

void SeriesTable::declareInto(Layout& layout) {
  firstSlot_ = static_cast<Slot>(layout.size());
  for (Input input = 0; input < entries_.size(); ++input) {
    const Entry& entry = entries_[input];
    if (!entry.metric) continue;
    if (has(input)) {
      layout.add(entry.metric, entry.attributes);
      bySlot_.push_back(input);
    } else {
      layout.lacks(entry.metric, whyNot(input));
    }
  }
}

void SeriesTable::need(Input input) {
  if (has(input)) queries_.need(entries_[input].queries[entries_[input].way]);
}

Outcome SeriesTable::read(const Api& api, Device device, Row& row) {
  const auto isOurs = [&](Slot slot) { return slot - firstSlot_ < bySlot_.size(); };
  for (const Slot slot : row.slots()) {
    if (isOurs(slot)) need(bySlot_[slot - firstSlot_]);
  }
  const Outcome outcome = queries_.run(api, device);
  for (const Slot slot : row.slots()) {
    if (isOurs(slot)) row.set(slot, value(bySlot_[slot - firstSlot_]));
  }
  return outcome;
}

double SeriesTable::value(Input input) const {
  return has(input) ? valueBy(entries_[input], entries_[input].way) : kUnknown;
}

double SeriesTable::valueBy(const Entry& entry, size_t way) const {
  const Answer& answer = queries_.answer(entry.queries[way]);
  if (answer.code != kSuccess) return kUnknown;
  const double value =
      entry.ways[way].derive(answer.outputs) * entry.scale.times / entry.scale.over;
  return value >= entry.scale.lowest && value <= entry.scale.highest ? value : kUnknown;
}

}  // namespace gpu_native::nvml
