#include "sources/gpu/nvml/parts.h"
#include "sources/gpu/nvml/query.h"

namespace gpu_native::nvml {
namespace {

constexpr Nanos kOverdue = 2 * kSecond;

class PcieRateChore final : public Chore {
 public:
  PcieRateChore(GpuPtr gpu, std::shared_ptr<PcieRates> rates)
      : gpu_(std::move(gpu)), rates_(std::move(rates)) {}

  Nanos run() override {
    const Nanos now = monotonicNow();
    if (!rates_->requested() || gpu_->suspended(now)) return kNever;
    if (const Session::Use use{caller_, now}) {
      const AttachmentPtr attachment = gpu_->attach(use);
      if (attachment->usable(use)) rates_->sample(use.api(), attachment->device);
    }
    return kNever;
  }

 private:
  GpuPtr gpu_;
  Session::Caller caller_ = gpu_->newCaller();
  std::shared_ptr<PcieRates> rates_;
};

}  // namespace

double PcieRates::current(unsigned direction, Nanos now) const {
  return requestedAt_ < now - kOverdue ? kUnknown : bytesPerSecond_[direction].load();
}

void PcieRates::request(Nanos now) {
  Nanos none = kNever;
  requestedAt_.compare_exchange_strong(none, now);
}

Return PcieRates::sample(const Api& api, Device device) {
  Return code = kSuccess;
  for (const unsigned direction : {kPcieTransmit, kPcieReceive}) {
    unsigned kibPerSecond = 0;
    code = api.nvmlDeviceGetPcieThroughput(device, direction, &kibPerSecond);
    bytesPerSecond_[direction] = code == kSuccess ? decode(kibPerSecond) * 1024 : kUnknown;
  }
  requestedAt_ = kNever;
  return code;
}

std::unique_ptr<Chore> createPcieRateChore(GpuPtr gpu, std::shared_ptr<PcieRates> rates) {
  return std::make_unique<PcieRateChore>(std::move(gpu), std::move(rates));
}

}  // namespace gpu_native::nvml
