#pragma once

#include <list>
#include <memory>
#include <vector>

#include "core/outbox.h"
#include "core/unit.h"

namespace gpu_native {

// Something that samples readers: the batch read, or a watch.
class Subscriber {
 public:
  virtual ~Subscriber() = default;

  // The reader is new, or has a new layout.
  virtual void readerChanged(const UnitPtr& unit) = 0;
  // The unit is leaving. Its jobs must be cancelled now.
  virtual void unitRetired(const Unit& unit) = 0;
  virtual void sourceScanned(const Unit&, Nanos /*startedAt*/) {}
};

// Keeps the sources and what they offer, from their creation to their destruction on a lane.
// Used under the scheduler's lock.
class Roster {
 public:
  Roster(std::shared_ptr<Scheduler> scheduler, Outbox& outbox, Settings settings,
         const std::vector<const SourceType*>& types);

  Scheduler& scheduler() { return *scheduler_; }
  const std::list<Feature>& features() const { return features_; }
  std::vector<UnitPtr> readers() const;

  void subscribe(Subscriber& subscriber);
  void unsubscribe(Subscriber& subscriber);

  // Hands new settings to every source, and scans it.
  void update(Settings settings);
  // Creates every source that does not exist.
  void openSources();
  enum class Closing { kDrivers, kAll };
  void closeSources(Closing which);
  // What has yet to let go after `closeSources`, in words.
  Strings unfinished(Closing which);

  // Records the outcome of a call that returned.
  void noteReturn(Unit& unit, const std::string& problem, const char* hint = "");
  void noteLayout(const UnitPtr& unit);
  void noteStuck(Unit& unit);
  void noteStuckChores(Nanos busySince);

 private:
  class Context;
  class ScanJob;
  class ChoreJob;
  class DisposalJob;

  struct Disposal {
    std::weak_ptr<Job> job;
    std::string name;
    bool driver;
    bool stuck;
  };

  UnitPtr makeUnit(Feature& feature, std::string name);
  UnitPtr enlist(Feature& feature, const std::string& name);
  void withdraw(Feature& feature, const std::string& name);
  void retire(const UnitPtr& unit);
  void forgetFinishedDisposals();
  void publishFeatures();

  std::shared_ptr<Scheduler> scheduler_;
  Outbox& outbox_;
  std::shared_ptr<const Settings> settings_;
  Nanos scanInterval_;
  std::list<Feature> features_;
  std::vector<Subscriber*> subscribers_;
  std::vector<Disposal> disposals_;
  std::string publishedFeatures_;
  uint32_t lastUnitId_ = 0;
};

}  // namespace gpu_native
