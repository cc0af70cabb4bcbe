#include "sources/gpu/nvml/parts.h"
#include "sources/gpu/nvml/query.h"

namespace gpu_native::nvml {
namespace {

class PcieRateChore final : public Chore {
 public:
  PcieRateChore(GpuPtr gpu, std::shared_ptr<PcieRates> rates)
      : gpu_(std::move(gpu)), rates_(std::move(rates)) {}

  Nanos run() override {
    const Nanos now = monotonicNow();
    if (!rates_->requested.exchange(false) || gpu_->suspended(now)) return kNever;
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

Return PcieRates::sample(const Api& api, Device device) {
  Return code = kSuccess;
  for (const unsigned direction : {kPcieTransmit, kPcieReceive}) {
    unsigned kibPerSecond = 0;
    code = api.nvmlDeviceGetPcieThroughput(device, direction, &kibPerSecond);
    bytesPerSecond[direction] = code == kSuccess ? decode(kibPerSecond) * 1024 : kUnknown;
  }
  return code;
}

std::unique_ptr<Chore> createPcieRateChore(GpuPtr gpu, std::shared_ptr<PcieRates> rates) {
  return std::make_unique<PcieRateChore>(std::move(gpu), std::move(rates));
}

}  // namespace gpu_native::nvml
