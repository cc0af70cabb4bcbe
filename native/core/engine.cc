#include "core/engine.h"

#include "core/exit_gate.h"

namespace gpu_native {

Engine::Engine(const Settings& settings, const std::vector<const SourceType*>& types,
               std::function<void()> wake)
    : timeout_(settings.millis("timeoutMs")),
      scheduler_(
          std::make_shared<Scheduler>(std::clamp(timeout_ / 10, kMillisecond, 100 * kMillisecond))),
      outbox_(std::move(wake)),
      roster_(scheduler_, outbox_, settings, types),
      batch_(std::in_place, roster_, outbox_, timeout_, settings.millis("openTimeoutMs")) {
  ExitGate::closeAtExit();
}

Engine::~Engine() {
  const Lock lock = scheduler_->lock();
  watches_.clear();
  batch_.reset();
  roster_.closeSources(Roster::Closing::kAll);
  scheduler_->drain();
}

std::string Engine::takeMail() {
  const Lock lock = scheduler_->lock();
  return outbox_.take();
}

void Engine::useReadRing(SharedMemory memory) {
  const Lock lock = scheduler_->lock();
  batch_->useRing(memory);
}

void Engine::read(Nanos timeout) {
  const Lock lock = scheduler_->lock();
  if (!scheduler_->ensureLane()) throw std::runtime_error("cannot start a thread");
  batch_->start(timeout);
}

void Engine::hurryRead(Nanos timeout) {
  const Lock lock = scheduler_->lock();
  batch_->hurry(timeout);
}

std::string Engine::watchSize(const WatchPlan& plan, Nanos span) {
  const Lock lock = scheduler_->lock();
  return Watch::size(roster_, plan, span);
}

uint32_t Engine::startWatch(WatchPlan plan, SharedMemory memory) {
  const Lock lock = scheduler_->lock();
  watches_.try_emplace(++lastWatchId_, roster_, std::move(plan), memory, timeout_);
  return lastWatchId_;
}

std::string Engine::watchTicks(uint32_t watch) {
  const Lock lock = scheduler_->lock();
  return watches_.at(watch).ticks();
}

void Engine::stopWatch(uint32_t watch) {
  const Lock lock = scheduler_->lock();
  watches_.erase(watch);
}

void Engine::update(Settings settings) {
  const Lock lock = scheduler_->lock();
  roster_.update(std::move(settings));
}

void Engine::openSources() {
  const Lock lock = scheduler_->lock();
  roster_.openSources();
}

void Engine::closeSources(Roster::Closing which) {
  const Lock lock = scheduler_->lock();
  roster_.closeSources(which);
}

Strings Engine::unfinished(Roster::Closing which) {
  const Lock lock = scheduler_->lock();
  return roster_.unfinished(which);
}

}  // namespace gpu_native
