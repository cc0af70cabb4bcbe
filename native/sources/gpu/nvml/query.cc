#include "sources/gpu/nvml/query.h"

#include <climits>

#include "sources/gpu/nvml/codes.h"

namespace gpu_native::nvml {
namespace {

double decodeField(const FieldValue& field) {
  const Value& value = field.value;
  switch (field.valueType) {
    case kTypeDouble: return value.dVal;
    case kTypeUnsigned: return decode(value.uiVal);
    case kTypeUnsignedLong:
    case kTypeUnsignedLongLong: return decode(value.ullVal);
    case kTypeLongLong: return static_cast<double>(value.sllVal);
    case kTypeInt: return value.siVal;
    case kTypeUnsignedShort: return value.usVal == USHRT_MAX ? kUnknown : value.usVal;
    default: return kUnknown;
  }
}

void tally(Outcome& outcome, Return code) {
  if (code == kSuccess) {
    outcome.answered = true;
  } else if (meansLost(code)) {
    outcome.lost = code;
  } else if (!meansUnsupported(code) && outcome.error != kResetRequired) {
    outcome.error = code;
  }
}

}  // namespace

double decode(unsigned raw) { return raw == UINT_MAX ? kUnknown : raw; }
double decode(unsigned long long raw) {
  return raw == ULLONG_MAX ? kUnknown : static_cast<double>(raw);
}

size_t QuerySet::add(const Query& query) {
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (entries_[index].query == query) return index;
  }
  entries_.push_back({query});
  return entries_.size() - 1;
}

void QuerySet::need(size_t query) {
  Entry& entry = entries_[query];
  if (std::exchange(entry.needed, true)) return;
  (entry.query.call ? neededCalls_ : neededFields_).push_back(query);
}

Outcome QuerySet::run(const Api& api, Device device) {
  Outcome outcome;
  if (!neededFields_.empty()) runFields(api, device);
  for (const size_t index : neededFields_) {
    entries_[index].needed = false;
    tally(outcome, entries_[index].answer.code);
  }
  for (const size_t index : neededCalls_) {
    auto& [query, answer, needed] = entries_[index];
    needed = false;
    answer.outputs.fill(kUnknown);
    answer.code =
        outcome.lost ? outcome.lost : query.call(api, device, query.argument, answer.outputs);
    tally(outcome, answer.code);
  }
  neededFields_.clear();
  neededCalls_.clear();
  return outcome;
}

void QuerySet::runFields(const Api& api, Device device) {
  batch_.assign(neededFields_.size(), {});
  for (size_t i = 0; i < batch_.size(); ++i) {
    batch_[i].fieldId = entries_[neededFields_[i]].query.field;
    batch_[i].scopeId = entries_[neededFields_[i]].query.argument;
    // A record that the driver leaves untouched must not read as a zero.
    batch_[i].value.dVal = kUnknown;
  }
  const Return code =
      api.nvmlDeviceGetFieldValues(device, static_cast<int>(batch_.size()), batch_.data());
  for (size_t i = 0; i < batch_.size(); ++i) {
    Answer& answer = entries_[neededFields_[i]].answer;
    answer.code = code != kSuccess ? code : batch_[i].nvmlReturn;
    answer.outputs[0] = decodeField(batch_[i]);
  }
}

}  // namespace gpu_native::nvml
