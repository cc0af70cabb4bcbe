#include "sources/gpu/nvml/codes.h"
#include "sources/gpu/nvml/parts.h"

namespace gpu_native::nvml {
namespace {

// The driver queues events, so polling loses none, and needs no thread that waits in the driver.
constexpr Nanos kPollPeriod = 250 * kMillisecond;
// Ends a turn during a storm of events, so that a release is not held up.
constexpr int kMostEventsPerTurn = 256;

class XidChore final : public Chore {
 public:
  explicit XidChore(GpuPtr gpu) : gpu_(std::move(gpu)) {}

  ~XidChore() override {
    Session::Use use(caller_, monotonicNow());
    if (use) closeSet(use);
  }

  Nanos run() override {
    const Nanos now = monotonicNow();
    if (Session::Use use{caller_, now}) {
      // The set is polled even after its GPU is lost: that is when the XID that says why arrives.
      if (hasSet(use) && !drain(use)) return now;
      const bool listening = attachment_ && attachment_->usable(use);
      if (!listening && !gpu_->suspended(now)) listen(use);
    }
    return nextOnGrid(now, kPollPeriod);
  }

 private:
  bool hasSet(const Session::Use& use) const {
    return set_ && attachment_->generation == use.generation();
  }

  void closeSet(Session::Use& use) {
    if (hasSet(use)) use.freeEventSet(set_);
    set_ = nullptr;
  }

  void listen(Session::Use& use) {
    const AttachmentPtr attachment = gpu_->attach(use);
    if (!attachment->usable(use)) return;
    EventSet set = nullptr;
    Return code = attachment->xidSupport;
    if (code == kSuccess) code = use.createEventSet(set);
    if (code == kSuccess) {
      code = use.api().nvmlDeviceRegisterEvents(attachment->device, kEventXid, set);
      if (code != kSuccess) use.freeEventSet(set);
    }
    if (meansLost(code)) {
      attachment->lost = code;
      return;
    }
    if (code != kSuccess && !meansUnsupported(code)) {
      throw std::runtime_error("cannot listen for XIDs: " + describe(code));
    }
    closeSet(use);
    attachment_ = attachment;
    set_ = code == kSuccess ? set : nullptr;
  }

  // False if more events may be waiting.
  bool drain(const Session::Use& use) {
    for (int count = 0; count < kMostEventsPerTurn; ++count) {
      EventData event{};
      if (use.api().nvmlEventSetWait_v2(set_, &event, 0) != kSuccess) return true;
      if (event.eventType == kEventXid) report(static_cast<int64_t>(event.eventData));
    }
    return false;
  }

  void report(int64_t code) {
    const Identity& identity = attachment_->identity;
    gpu_->shared().fleet->countXid(identity.id, code, toSeconds(readClock(CLOCK_REALTIME)));
    gpu_->shared().context->emit({
        "xid",
        "error",
        "XID " + std::to_string(code) + " on GPU " + std::to_string(gpu_->index()) + " (" +
            identity.id + ")",
        identity.attributes + Attributes{{"hw.gpu.xid", code}},
    });
  }

  GpuPtr gpu_;
  Session::Caller caller_ = gpu_->newCaller();
  AttachmentPtr attachment_;  // The one that `set_` was made for.
  EventSet set_ = nullptr;
};

}  // namespace

std::unique_ptr<Chore> createXidChore(GpuPtr gpu) {
  return std::make_unique<XidChore>(std::move(gpu));
}

}  // namespace gpu_native::nvml
