#pragma once

#include <array>
#include <vector>

#include "sources/gpu/nvml/library.h"

namespace gpu_native::nvml {

// What one call or field gives, in NVML's units. A sentinel is already NaN.
using Outputs = std::array<double, 4>;

// One thing to ask of a GPU: a call with its argument, or a field with its scope.
struct Query {
  using Call = Return (*)(const Api&, Device, unsigned argument, Outputs&);

  Call call = nullptr;
  unsigned argument = 0;  // For a field, its scope.
  unsigned field = 0;

  bool operator==(const Query& other) const {
    return call == other.call && argument == other.argument && field == other.field;
  }
};

inline Query field(unsigned id, unsigned scope = 0) { return {nullptr, scope, id}; }

// All ones is NVML's "not available".
double decode(unsigned raw);
double decode(unsigned long long raw);

struct Answer {
  Return code = kNotSupported;
  Outputs outputs{};
};

// How a round of queries went as a whole.
struct Outcome {
  Return lost = kSuccess;   // Set if the GPU is gone; the round stops there.
  Return error = kSuccess;  // The gravest code that means neither lost nor unsupported.
  int answered = 0;
  int failed = 0;  // With such a code.
};

// Runs each needed query once, and all needed fields in one call.
class QuerySet {
 public:
  size_t add(const Query& query);
  void need(size_t query);
  // Afterwards nothing is needed.
  Outcome run(const Api& api, Device device);
  const Answer& answer(size_t query) const { return entries_[query].answer; }

 private:
  // The needed entries form two lists, so that a read touches no memory but theirs.
  struct Entry {
    Query query;
    Entry* nextNeeded = nullptr;
    Answer answer{};
    bool needed = false;
  };

  void runFields(const Api& api, Device device, Outcome& outcome);

  std::vector<Entry> entries_;  // Grows only while nothing is needed.
  Entry* neededCalls_ = nullptr;
  Entry* neededFields_ = nullptr;
};

}  // namespace gpu_native::nvml
