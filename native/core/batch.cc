#include "core/batch.h"

#include <algorithm>

namespace gpu_native {
namespace {

// Readers take turns on one lane as long as all of them finish within this time.
constexpr Nanos kReadSlack = 10 * kMillisecond;

}  // namespace

Batch::Batch(Roster& roster, Outbox& outbox, Nanos timeout, Nanos openTimeout)
    : roster_(roster),
      outbox_(outbox),
      timeout_(timeout),
      openTimeout_(std::max(timeout, openTimeout)) {
  roster_.subscribe(*this);
}

Batch::~Batch() {
  roster_.unsubscribe(*this);
  if (timer_) roster_.scheduler().cancel(*timer_);
  for (auto& [id, entry] : entries_) {
    if (entry.sampler) roster_.scheduler().cancel(*entry.sampler);
  }
}

void Batch::useRing(SharedMemory memory) {
  ring_.emplace(memory, Ring::Layouts::kOnce);
  for (auto& [id, entry] : entries_) entry.stream = {id};
}

void Batch::start(Nanos patience) {
  if (timer_ || !ring_) throw std::logic_error("a read needs a ring, and no other read in flight");
  startedAt_ = monotonicNow();
  late_ = 0;
  timer_ = std::make_shared<Timer>([this](Nanos now) { return checkDeadlines(now); });

  for (auto& [id, entry] : entries_) entry.progress = Progress::kIdle;
  for (const Feature& feature : roster_.features()) {
    const bool opening = !feature.scanned && feature.type->is(SourceType::kDriver);
    timeouts_[&feature] = opening ? std::max(patience, openTimeout_) : patience;
    if (feature.scanner && (!feature.scanned || feature.type->is(SourceType::kScansOnRead))) {
      Entry& entry = entries_[feature.scanner->id];
      entry.unit = feature.scanner;
      await(entry);
    }
  }
  for (auto& [id, entry] : entries_) {
    if (entry.sampler) await(entry);
  }
  if (awaited_ == 0) complete(startedAt_);
}

void Batch::hurry(Nanos patience) {
  if (!timer_) return;
  const Nanos deadline = monotonicNow() + patience;
  for (auto& [feature, timeout] : timeouts_) timeout = std::min(timeout, deadline - startedAt_);
  for (auto& [id, entry] : entries_) entry.deadline = std::min(entry.deadline, deadline);
  roster_.scheduler().schedule(timer_, deadline);
}

void Batch::readerChanged(const UnitPtr& unit) {
  Entry& entry = entries_[unit->id];
  if (entry.unit) return;
  entry.unit = unit;
  entry.stream = {unit->id};
  entry.sampler = std::make_shared<Sampler>(roster_, unit, MetricFilter(), kReadSlack,
                                            [this, &entry](Nanos startedAt, Nanos now) {
                                              answered(entry, startedAt, now);
                                              return kNever;
                                            });
  // Between reads too, since a watch can use a reader only once it has a layout.
  if (timer_) {
    await(entry);
  } else {
    roster_.scheduler().schedule(entry.sampler, monotonicNow());
  }
}

void Batch::unitRetired(const Unit& unit) {
  const auto node = entries_.extract(unit.id);
  if (!node) return;
  if (node.mapped().sampler) roster_.scheduler().cancel(*node.mapped().sampler);
  if (node.mapped().stream.layoutId != 0) ended_.push_back(node.mapped().stream);
  // The timer completes the read, once the roster has finished its change.
  if (node.mapped().progress == Progress::kAwaited && --awaited_ == 0) {
    roster_.scheduler().schedule(timer_, monotonicNow());
  }
}

void Batch::sourceScanned(const Unit& unit, Nanos startedAt) {
  if (!timer_) {
    roster_.noteStuckChores(monotonicNow() - openTimeout_);
    return retryTroubledReaders(*unit.feature);
  }
  const auto found = entries_.find(unit.id);
  if (found != entries_.end()) answered(found->second, startedAt, monotonicNow());
}

// So that a device that comes back is noticed, and joins the watches, even if nobody reads.
void Batch::retryTroubledReaders(const Feature& feature) {
  for (auto& [id, entry] : entries_) {
    if (!entry.sampler || entry.unit->feature != &feature || entry.unit->problem.empty()) continue;
    roster_.scheduler().schedule(entry.sampler, monotonicNow());
  }
}

void Batch::await(Entry& entry) {
  if (entry.unit->stuck) return;
  entry.progress = Progress::kAwaited;
  entry.deadline = startedAt_ + timeouts_[entry.unit->feature];
  ++awaited_;
  roster_.scheduler().schedule(entry.sampler ? entry.sampler : entry.unit->job, monotonicNow());
  roster_.scheduler().schedule(timer_, entry.deadline);
}

void Batch::answered(Entry& entry, Nanos startedAt, Nanos now) {
  // A call that began before this read does not count; its job is already due again.
  if (entry.progress != Progress::kAwaited || startedAt < startedAt_) return;
  entry.answeredAt = now;
  stopAwaiting(entry, Progress::kAnswered);
  if (awaited_ == 0) complete(now);
}

void Batch::stopAwaiting(Entry& entry, Progress progress) {
  entry.progress = progress;
  --awaited_;
}

Nanos Batch::checkDeadlines(Nanos now) {
  Nanos next = kNever;
  for (auto& [id, entry] : entries_) {
    if (entry.progress != Progress::kAwaited) continue;
    if (entry.deadline > now) {
      next = std::min(next, entry.deadline);
      continue;
    }
    stopAwaiting(entry, Progress::kIdle);
    // One that had no fair chance to answer is left out, but is not to blame.
    if (entry.unit->strand.busySince <= now - timeout_ / 2) roster_.noteStuck(*entry.unit);
    late_ += !entry.unit->stuck;
  }
  if (awaited_ == 0) complete(now);
  return next;
}

const Row* Batch::rowOf(Entry& entry) {
  if (!entry.sampler || !entry.unit->layout) return nullptr;
  if (entry.progress != Progress::kAnswered) {
    return entry.unit->stuck ? &entry.sampler->stuckRow() : nullptr;
  }
  return entry.sampler->row().declared() ? &entry.sampler->row() : nullptr;
}

void Batch::complete(Nanos now) {
  roster_.scheduler().cancel(*std::exchange(timer_, nullptr));

  // A chore may be waiting for a driver that is starting.
  roster_.noteStuckChores(now - openTimeout_);

  size_t words = ended_.size() * Ring::kHeaderWords;
  int64_t stuck = 0;
  for (auto& [id, entry] : entries_) {
    if (const Row* row = rowOf(entry)) words += ring_->cost(entry.stream, *row);
    stuck += entry.unit->stuck;
  }
  const bool fits = words <= ring_->capacity();
  if (fits) {
    for (const Ring::Stream& stream : ended_) ring_->end(stream);
    for (auto& [id, entry] : entries_) {
      const Nanos time = entry.progress == Progress::kAnswered ? entry.answeredAt : now;
      if (const Row* row = rowOf(entry)) ring_->write(entry.stream, *row, time);
    }
  }
  ended_.clear();

  Json json;
  json.open('{').key("stuck").integer(stuck).key("late").integer(late_);
  if (!fits) json.key("neededBytes").integer(static_cast<int64_t>(words * 8));
  outbox_.postReadResult(json.close('}').take());
}

}  // namespace gpu_native
