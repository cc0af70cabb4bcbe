#include "core/scheduler.h"

#include <signal.h>
#include <sys/prctl.h>

#include <algorithm>
#include <system_error>
#include <thread>

#include "core/exit_gate.h"

namespace gpu_native {
namespace {

// How long past their deadline jobs wait behind one that is unexpectedly slow.
constexpr Nanos kGrace = 40 * kMillisecond;
// Less work than this is done sooner than another lane could wake.
constexpr Nanos kHandOverCost = 50 * kMicrosecond;
constexpr Nanos kIdleLaneLifetime = 70 * kSecond;

// Follows a rise at once and a fall slowly, so that a call that is often slow keeps its own lane.
Nanos blendCost(Nanos expected, Nanos measured) {
  return std::max(measured, expected - (expected - measured) / 4);
}

// A new thread inherits the mask, which leaves signals to the host's own threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    for (const int crash : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, crash);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

}  // namespace

void Scheduler::schedule(std::shared_ptr<Job> job, Nanos due) {
  if (job->cancelled_ || due >= job->due_) return;
  job->due_ = due;
  if (job->runnable()) wakeLaneBy(due);
  if (job->listed_) return;
  job->listed_ = true;
  jobs_.push_back(std::move(job));
}

void Scheduler::cancel(Job& job) {
  job.cancelled_ = true;
  unlist(job);
}

void Scheduler::drain() {
  draining_ = true;
  for (Lane* lane : idle_) {
    lane->wakeAt = 0;
    lane->wake.notifyAll();
  }
}

bool Scheduler::ensureLane() {
  if (idle_.empty()) startLane(monotonicNow() + kIdleLaneLifetime);
  const auto running = [](const auto& job) { return !job->runnable(); };
  return !idle_.empty() || std::any_of(jobs_.begin(), jobs_.end(), running);
}

void Scheduler::unlist(Job& job) {
  if (!job.listed_) return;
  job.listed_ = false;
  jobs_.erase(std::find_if(jobs_.begin(), jobs_.end(),
                           [&](const auto& listed) { return listed.get() == &job; }));
}

void Scheduler::serve(Lane& lane) {
  Lock held = lock();
  Nanos lastWork = monotonicNow();
  for (Nanos now = lastWork;;) {
    for (; now < lane.wakeAt; now = monotonicNow()) lane.wake.waitUntil(held, lane.wakeAt);
    idle_.erase(std::find(idle_.begin(), idle_.end(), &lane));

    while (auto job = mostUrgent(now)) lastWork = now = execute(held, std::move(job), now);

    const Nanos due = nextDue();
    const bool needed = due != kNever && !someLaneWakesBy(due);
    if (!needed && (draining_ || now >= lastWork + kIdleLaneLifetime)) return;
    lane.wakeAt = needed ? due : lastWork + kIdleLaneLifetime;
    idle_.push_back(&lane);
  }
}

Nanos Scheduler::execute(Lock& held, std::shared_ptr<Job> job, Nanos startedAt) {
  job->due_ = kNever;
  job->strand_->busySince = startedAt;
  coverFor(*job, startedAt);

  held.unlock();
  {
    const ExitGate::Pass pass;
    job->run(startedAt);
  }
  held.lock();

  // Taken under the lock, so that times never step back from one lane to the next.
  const Nanos now = monotonicNow();
  job->strand_->busySince = kNever;
  job->expectedCost_ = blendCost(job->expectedCost_, now - startedAt);
  if (job->cancelled_) return now;
  const Nanos next = job->finish(startedAt, now);
  job->due_ = std::min(job->due_, next);
  if (job->due_ == kNever) unlist(*job);
  return now;
}

std::shared_ptr<Job> Scheduler::mostUrgent(Nanos now) const {
  const std::shared_ptr<Job>* best = nullptr;
  for (const auto& job : jobs_) {
    if (job->due_ > now || !job->runnable()) continue;
    if (!best || job->deadline() < (*best)->deadline()) best = &job;
  }
  return best ? *best : nullptr;
}

Nanos Scheduler::nextDue() const {
  Nanos due = kNever;
  for (const auto& job : jobs_) {
    if (job->runnable()) due = std::min(due, job->due_);
  }
  return due;
}

void Scheduler::coverFor(const Job& taken, Nanos now) {
  const Job* urgent = nullptr;
  for (const auto& job : jobs_) {
    if (job->runnable() && (!urgent || job->deadline() < urgent->deadline())) urgent = job.get();
  }
  if (!urgent) return;

  Nanos backlog = taken.expectedCost_;
  for (const auto& job : jobs_) {
    if (job->due_ <= now && job->slack_ <= urgent->slack_ && job->runnable()) {
      backlog += job->expectedCost_;
    }
  }
  const bool late = backlog > kHandOverCost && now + backlog > urgent->deadline();
  wakeLaneBy(late ? urgent->due_ : urgent->deadline() + kGrace);
}

bool Scheduler::someLaneWakesBy(Nanos time) const {
  return std::any_of(idle_.begin(), idle_.end(),
                     [&](const Lane* lane) { return lane->wakeAt <= time; });
}

void Scheduler::wakeLaneBy(Nanos time) {
  if (someLaneWakesBy(time)) return;
  if (idle_.empty()) return startLane(time);
  idle_.back()->wakeAt = time;
  idle_.back()->wake.notifyAll();
}

void Scheduler::startLane(Nanos wakeAt) {
  auto lane = std::make_shared<Lane>();
  lane->wakeAt = wakeAt;
  try {
    const SignalsBlocked blocked;
    std::thread([self = shared_from_this(), lane] {
      prctl(PR_SET_NAME, "gpu-native");
      // The default slack of 50 µs is half a tick at 10 kHz.
      prctl(PR_SET_TIMERSLACK, kMicrosecond);
      self->serve(*lane);
    }).detach();
    idle_.push_back(lane.get());
  } catch (const std::system_error&) {
    // At the limit of threads, the lanes that exist do the work.
  }
}

}  // namespace gpu_native
