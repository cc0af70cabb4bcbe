#pragma once

#include <map>
#include <optional>

#include "core/sampler.h"

namespace gpu_native {

// Reads every reader once on request, and writes the rows together when all have answered or run
// out of time. Used under the scheduler's lock.
class Batch final : public Subscriber {
 public:
  // A reader can be stuck after `timeout`. Drivers that are still opening get `openTimeout`.
  Batch(Roster& roster, Outbox& outbox, Nanos timeout, Nanos openTimeout);
  ~Batch() override;

  // Only between reads. The cursor must have drained the ring before the next read starts.
  void useRing(SharedMemory memory);
  // One read at a time.
  void start(Nanos patience);
  // Ends the read in flight, if there is one, within `patience`.
  void hurry(Nanos patience);

 private:
  enum class Progress { kIdle, kAwaited, kAnswered };

  struct Entry {
    UnitPtr unit;
    std::shared_ptr<Sampler> sampler;  // Null for a source's scan.
    Ring::Stream stream;
    Progress progress = Progress::kIdle;
    Nanos deadline = 0;
    Nanos answeredAt = 0;
  };

  void readerChanged(const UnitPtr& unit) override;
  void unitRetired(const Unit& unit) override;
  void sourceScanned(const Unit& unit, Nanos startedAt) override;

  void retryTroubledReaders(const Feature& feature);
  void await(Entry& entry);
  void answered(Entry& entry, Nanos startedAt, Nanos now);
  void stopAwaiting(Entry& entry, Progress progress);
  Nanos checkDeadlines(Nanos now);
  void complete(Nanos now);
  const Row* rowOf(Entry& entry);

  Roster& roster_;
  Outbox& outbox_;
  Nanos timeout_;
  Nanos openTimeout_;
  std::optional<Ring> ring_;
  std::map<uint32_t, Entry> entries_;  // By unit id.
  std::shared_ptr<Timer> timer_;       // Null between reads.
  std::vector<Ring::Stream> ended_;    // Since the last read.
  std::map<const Feature*, Nanos> timeouts_;
  Nanos startedAt_ = 0;
  size_t awaited_ = 0;
  int64_t late_ = 0;  // Left out of this read, though not stuck.
};

}  // namespace gpu_native
