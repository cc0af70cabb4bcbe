#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <functional>

#include "core/engine.h"

namespace gpu_native::test {

inline bool eventually(const std::function<bool()>& condition) {
  for (const Nanos end = monotonicNow() + 30 * kSecond; monotonicNow() < end; usleep(500)) {
    if (condition()) return true;
  }
  return false;
}

inline Settings testSettings() {
  Settings settings;
  settings.set("timeoutMs", 200.0);
  settings.set("openTimeoutMs", 20000.0);
  settings.set("retryIntervalMs", 20.0);
  return settings;
}

// Memory for a ring.
class Words {
 public:
  explicit Words(size_t size) : words_(size) {}

  SharedMemory memory() { return {words_.data(), words_.size()}; }
  uint64_t head() const { return __atomic_load_n(&words_[0], __ATOMIC_ACQUIRE); }

 private:
  std::vector<uint64_t> words_;
};

// An engine with its read ring.
class TestEngine {
 public:
  TestEngine(Settings settings, const std::vector<const SourceType*>& types)
      : engine_(std::move(settings), types, [] {}) {
    engine_.useReadRing(ring_.memory());
    engine_.openSources();
  }

  Engine* operator->() { return &engine_; }

  // Returns all mail up to and with the result.
  std::string read(Nanos timeout = 20 * kSecond) {
    engine_.read(timeout);
    std::string mail;
    EXPECT_TRUE(eventually([&] {
      mail += engine_.takeMail();
      return mail.find("\"read\":") != std::string::npos;
    }));
    return mail;
  }

  bool close(Roster::Closing which) {
    engine_.closeSources(which);
    return eventually([&] { return engine_.unfinished(which).empty(); });
  }

 private:
  Words ring_{1 << 17};
  Engine engine_;
};

inline bool has(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

}  // namespace gpu_native::test
