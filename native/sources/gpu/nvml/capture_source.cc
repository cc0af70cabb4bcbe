// The source behind `gpu-native capture`. It offers no reader: it asks NVML everything once, and
// emits one event of type `capture` with the answers.

#include <deque>
#include <functional>

#include "sources/gpu/nvml/transcript.h"

namespace gpu_native {
namespace nvml {
namespace {

constexpr unsigned kMostGpus = 64;
constexpr Nanos kCheckPeriod = 10 * kMillisecond;

class Errand final : public Chore {
 public:
  explicit Errand(std::function<Nanos()> work) : work_(std::move(work)) {}

  Nanos run() override { return work_(); }

 private:
  std::function<Nanos()> work_;
};

// Each GPU is asked by a chore of its own, so that one that hangs costs only its later answers.
class Capture : public std::enable_shared_from_this<Capture> {
 public:
  Capture(const Settings& settings, ContextPtr context)
      : context_(std::move(context)),
        library_(LibraryOptions::from(settings)),
        patience_(settings.millis("openTimeoutMs")) {}

  void start() {
    const auto self = shared_from_this();
    context_->start("system", std::make_unique<Errand>([self] { return self->askSystem(); }));
    context_->start("report", std::make_unique<Errand>([self] { return self->report(); }));
  }

 private:
  Nanos askSystem() {
    const Return code = system_.record("nvmlInit_v2()", [&](std::string&) {
      library_.start();
      return library_.initCode();
    });
    for (unsigned index = 0, count = code == kSuccess ? countGpus() : 0; index < count; ++index) {
      startGpu(index);
    }
    system_.close();
    return kNever;
  }

  unsigned countGpus() {
    system_.record("nvmlSystemGetDriverVersion()", [&](std::string& outputs) {
      char version[kTextSize + 1] = {};
      const Return code = library_.api().nvmlSystemGetDriverVersion(version, kTextSize);
      outputs = quoted(version);
      return code;
    });
    unsigned count = 0;
    const Return code = system_.record("nvmlDeviceGetCount_v2()", [&](std::string& outputs) {
      const Return counted = library_.api().nvmlDeviceGetCount_v2(&count);
      outputs = " " + std::to_string(count);
      return counted;
    });
    return code == kSuccess ? std::min(count, kMostGpus) : 0;
  }

  void startGpu(unsigned index) {
    const Lock lock(mutex_);
    const auto ask = [self = shared_from_this(), index, &transcript = gpus_.emplace_back()] {
      self->library_.enterThread();
      transcribeGpu(self->library_.api(), index, transcript);
      transcript.close();
      return kNever;
    };
    context_->start("gpu" + std::to_string(index), std::make_unique<Errand>(ask));
  }

  Nanos report() {
    const Nanos now = monotonicNow();
    const auto settled = [&](const Transcript& part) { return part.settled(now - patience_); };
    if (!settled(system_)) return now + kCheckPeriod;
    const Lock lock(mutex_);
    if (!std::all_of(gpus_.begin(), gpus_.end(), settled)) return now + kCheckPeriod;

    std::string text = system_.text();
    for (size_t index = 0; index < gpus_.size(); ++index) {
      text += "gpu " + std::to_string(index) + "\n" + gpus_[index].text();
    }
    context_->emit({"capture", "info", std::move(text), {}});
    return kNever;
  }

  ContextPtr context_;
  Library library_;
  Nanos patience_;
  Transcript system_;
  std::mutex mutex_;
  std::deque<Transcript> gpus_;
};

class CaptureSource final : public Source {
 public:
  explicit CaptureSource(std::shared_ptr<Capture> capture) : capture_(std::move(capture)) {}

  Status scan() override {
    if (capture_) std::exchange(capture_, nullptr)->start();
    return {};
  }

 private:
  std::shared_ptr<Capture> capture_;
};

}  // namespace
}  // namespace nvml

std::unique_ptr<Source> createNvmlCaptureSource(const Settings& settings, ContextPtr context) {
  return std::make_unique<nvml::CaptureSource>(
      std::make_shared<nvml::Capture>(settings, std::move(context)));
}

}  // namespace gpu_native
