// All that a source needs to know of the core.
//
// Every method of a source, reader or chore runs on a lane, constructors and destructors included,
// and may block. One object is never used by two lanes at once; what two objects share needs a
// lock. Any of them can outlive the others, so they share through shared_ptr.

#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "core/clock.h"
#include "core/row.h"
#include "core/settings.h"

namespace gpu_native {

// The unit that can hang or fail alone. It runs once when offered, and then on demand; while it
// has a problem, also after each scan of its source.
class Reader {
 public:
  virtual ~Reader() = default;

  // Declares a layout if there is none or the series changed, then sets the wanted slots.
  virtual void read(Row& row) = 0;
  // A watch reads no more often than this.
  virtual Nanos shortestPeriod() const { return 0; }
};

// Work that no read waits for. It runs once when started.
class Chore {
 public:
  virtual ~Chore() = default;

  // Returns when to run next, or kNever to wait for SourceContext::wake.
  virtual Nanos run() = 0;
};

enum class State { kActive, kDisabled, kUnavailable, kDegraded, kFault };

struct Status {
  State state = State::kActive;
  std::string reason{};
  std::string hint{};  // What would fix it.
};

struct Event {
  std::string type;
  std::string severity;  // info, warning or error
  std::string message;
  Attributes attributes;
};

// A source's way back to its collector. Safe from any lane, also after the collector has closed.
// Names are unique within a source; using one again replaces what had it.
class SourceContext {
 public:
  virtual ~SourceContext() = default;

  virtual void offer(const std::string& name, std::unique_ptr<Reader> reader) = 0;
  virtual void start(const std::string& name, std::unique_ptr<Chore> chore) = 0;
  virtual void withdraw(const std::string& name) = 0;
  virtual void wake(const std::string& chore) = 0;
  virtual void emit(const Event& event) = 0;
  // Keeps one object across `release()` and `resume()`: the first that was passed is returned.
  virtual std::shared_ptr<void> remember(std::shared_ptr<void> fresh) = 0;
  // `release()` succeeds only once this flag is false.
  virtual void holdsDriverWhile(std::shared_ptr<const std::atomic<bool>> held) = 0;
};

using ContextPtr = std::shared_ptr<SourceContext>;

// One library or kernel interface.
class Source {
 public:
  virtual ~Source() = default;

  // Opens what is not yet open, and offers or withdraws readers to match the machine. Runs at the
  // start and then every `retryIntervalMs`.
  virtual Status scan() = 0;
  // The settings have changed since the last scan. A scan follows at once.
  virtual void update(const Settings&) {}
};

struct SourceType {
  enum Trait : unsigned {
    kPlain = 0,
    // Gets `openTimeoutMs` to start, and is closed by `release()`.
    kDriver = 1,
    // Is scanned with every read too.
    kScansOnRead = 2,
  };

  const char* feature;
  unsigned traits;
  std::unique_ptr<Source> (*create)(const Settings&, ContextPtr);

  bool is(Trait trait) const { return (traits & trait) != 0; }
};

}  // namespace gpu_native
