#include "sources/gpu/nvml/session.h"

#include <algorithm>
#include <map>

namespace gpu_native::nvml {
namespace {

// Longer than any healthy call, even an init without persistence mode.
constexpr Nanos kGiveUpAfter = 20 * kSecond;
constexpr Nanos kQuietPatience = 500 * kMillisecond;

struct SharedSessions {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<Session>> byPath;
};

// Never destroyed: lanes may outlive the process's static objects.
SharedSessions& sharedSessions() {
  static auto* sessions = new SharedSessions;
  return *sessions;
}

}  // namespace

std::shared_ptr<Session> Session::get(const LibraryOptions& options) {
  if (!options.replayScenario.empty()) return std::make_shared<Session>(options);
  const Lock lock(sharedSessions().mutex);
  std::weak_ptr<Session>& shared = sharedSessions().byPath[options.path];
  auto session = shared.lock();
  if (!session) shared = session = std::make_shared<Session>(options);
  return session;
}

Session::~Session() { stop(); }

Status Session::ensureRunning() {
  Lock lock(mutex_);
  while (restartingSince_ != kNever) {
    if (changed_.waitUntil(lock, restartingSince_ + kGiveUpAfter)) continue;
    return {State::kUnavailable, "nvmlInit has not returned",
            "look for NVRM lines in `sudo dmesg`; the machine may need a reboot"};
  }
  if (!*running_) cycle(lock);
  return status_;
}

bool Session::restart() {
  Lock lock(mutex_);
  return restartingSince_ == kNever && cycle(lock);
}

bool Session::cycle(Lock& lock) {
  const Nanos now = monotonicNow();
  const auto isOld = [&](const Use* use) { return now - use->since() > kQuietPatience; };
  if (std::any_of(uses_.begin(), uses_.end(), isOld)) return false;

  restartingSince_ = now;
  while (!uses_.empty() && changed_.waitUntil(lock, now + kQuietPatience)) continue;
  const bool quiet = uses_.empty();
  if (quiet) {
    lock.unlock();
    stop();
    Status status = library_.start();
    lock.lock();
    *running_ = status.state == State::kActive;
    status_ = std::move(status);
    ++generation_;
  }
  restartingSince_ = kNever;
  changed_.notifyAll();
  return quiet;
}

void Session::stop() {
  library_.enterThread();
  for (const EventSet set : std::exchange(eventSets_, {})) library_.api().nvmlEventSetFree(set);
  library_.stop();
  *running_ = false;
}

Session::Use::Use(Session& session, Nanos now, unsigned gpuIndex)
    : session_(session), since_(now), gpuIndex_(gpuIndex) {
  const Lock lock(session_.mutex_);
  verdict_ = judge();
  if (verdict_ != Verdict::kGranted) return;
  session_.uses_.push_back(this);
  session_.library_.enterThread();
}

Session::Use::~Use() {
  if (verdict_ != Verdict::kGranted) return;
  const Lock lock(session_.mutex_);
  session_.uses_.erase(std::find(session_.uses_.begin(), session_.uses_.end(), this));
  if (session_.restartingSince_ != kNever) session_.changed_.notifyAll();
}

Session::Use::Verdict Session::Use::judge() const {
  if (session_.restartingSince_ != kNever) {
    const bool hung = since_ - session_.restartingSince_ > kGiveUpAfter;
    return hung ? Verdict::kNotRunning : Verdict::kRestarting;
  }
  if (!*session_.running_) return Verdict::kNotRunning;
  for (const Use* other : session_.uses_) {
    const bool sameGpu = gpuIndex_ != kNoGpu && other->gpuIndex_ == gpuIndex_;
    if (sameGpu && since_ - other->since_ > kGiveUpAfter) return Verdict::kCallOnGpuIsStuck;
  }
  return Verdict::kGranted;
}

Return Session::Use::createEventSet(EventSet& set) {
  if (const Return code = api().nvmlEventSetCreate(&set)) return code;
  const Lock lock(session_.mutex_);
  session_.eventSets_.push_back(set);
  return kSuccess;
}

void Session::Use::freeEventSet(EventSet set) {
  {
    const Lock lock(session_.mutex_);
    auto& sets = session_.eventSets_;
    sets.erase(std::find(sets.begin(), sets.end(), set));
  }
  api().nvmlEventSetFree(set);
}

}  // namespace gpu_native::nvml
