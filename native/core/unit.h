// The engine's view of sources, readers and chores. Fields are guarded by the scheduler's lock,
// except those marked "strand", which only the job that holds the unit's strand may touch.

#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/scheduler.h"
#include "core/source.h"

namespace gpu_native {

struct Feature;

// A source, a reader or a chore: something that is called on lanes, one call at a time.
struct Unit {
  // What every read touches comes first, to share a cache line.
  Strand strand;
  std::unique_ptr<Reader> reader;  // strand
  LayoutPtr layout;  // Written with both the lock and the strand, so either is enough to read it.
  bool stuck = false;
  std::string problem;

  const char* hint = "";
  uint32_t id = 0;
  std::string name;
  Feature* feature = nullptr;  // Null once retired.
  bool isReader = false;
  Nanos shortestPeriod = 0;
  std::shared_ptr<Job> job;        // A source's scan or a chore's run.
  std::unique_ptr<Source> source;  // strand
  std::unique_ptr<Chore> chore;    // strand
};

using UnitPtr = std::shared_ptr<Unit>;

inline std::shared_ptr<Strand> strandOf(const UnitPtr& unit) { return {unit, &unit->strand}; }

// One source and what it has offered.
struct Feature {
  const SourceType* type = nullptr;
  UnitPtr scanner;  // Null while released.
  std::map<std::string, UnitPtr> units;
  bool scanned = false;
  bool wasReleased = false;
  Status status;  // From the last scan.
  std::shared_ptr<const std::atomic<bool>> driverHeld;
  std::shared_ptr<void> remembered;  // Destroyed on any thread, so it must not hold a driver.
};

// The last scan's status, lowered by units that are stuck or have a problem.
Status effectiveStatus(const Feature& feature);
const char* stateName(State state);

}  // namespace gpu_native
