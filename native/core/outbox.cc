#include "core/outbox.h"

namespace gpu_native {

void Outbox::postEvent(const Event& event, Nanos time) {
  if (events_.size() == kMostEvents) {
    ++droppedEvents_;
    return;
  }
  Json json;
  json.open('{').key("type").text(event.type).key("monotonicUs").integer(time / kMicrosecond);
  json.key("severity").text(event.severity).key("message").text(event.message);
  events_.push_back(json.key("attributes").object(event.attributes).close('}').take());
  notify();
}

void Outbox::postReadResult(std::string json) {
  readResult_ = std::move(json);
  notify();
}

void Outbox::postFeatures(std::string json) {
  features_ = std::move(json);
  notify();
}

void Outbox::notify() {
  if (!std::exchange(woken_, true)) wake_();
}

std::string Outbox::take() {
  woken_ = false;
  Json json;
  json.open('{').key("droppedEvents").integer(droppedEvents_).key("events").open('[');
  for (const auto& event : std::exchange(events_, {})) json.raw(event);
  json.close(']');
  if (!features_.empty()) json.key("features").raw(std::exchange(features_, {}));
  if (!readResult_.empty()) json.key("read").raw(std::exchange(readResult_, {}));
  return json.close('}').take();
}

}  // namespace gpu_native
