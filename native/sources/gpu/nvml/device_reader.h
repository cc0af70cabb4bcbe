#pragma once

#include "sources/gpu/nvml/gpu.h"
#include "sources/gpu/nvml/series_table.h"

namespace gpu_native::nvml {

// What the readers of one GPU have in common: leaving it asleep, reaching it, finding out what it
// supports, and noticing that it is lost.
class DeviceReader : public Reader {
 public:
  explicit DeviceReader(GpuPtr gpu) : gpu_(std::move(gpu)) {}

  void read(Row& row) final;

 protected:
  Gpu& gpu() const { return *gpu_; }

  // Declares what stands for the GPU while nothing is known of it but `identity`.
  virtual void declareBare(Row& row, const Identity& identity) = 0;
  // Declares what the GPU supports, unless the outcome is that it is lost.
  virtual Outcome survey(const Session::Use& use, const Attachment& attachment, Row& row) = 0;
  virtual Outcome measure(const Api& api, Device device, Row& row) = 0;
  virtual void reportFailure(Row&, Return) {}
  virtual void reportSuspended(Row&) {}

 private:
  void standFor(Row& row, const Identity& identity);
  void fail(Row& row, Return code);
  Return readAttached(const Session::Use& use, Row& row);

  GpuPtr gpu_;
  Session::Caller caller_ = gpu_->newCaller();
  AttachmentPtr attachment_;
  Nanos surveyDue_ = 0;
  Return failure_ = kSuccess;  // Of the last read.
  std::string declaredId_;
};

}  // namespace gpu_native::nvml
