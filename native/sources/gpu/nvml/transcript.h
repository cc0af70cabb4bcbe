#pragma once

#include <string>

#include "core/alarm.h"
#include "sources/gpu/nvml/library.h"

namespace gpu_native::nvml {

// Calls and their raw answers, as the lines of a capture that docs/captures.md describes. It can be
// read while a call is in flight.
class Transcript {
 public:
  // `call` makes the call, and appends each output to its argument after a space.
  template <typename Call>
  Return record(const std::string& label, Call call) {
    begin(label);
    std::string outputs;
    const Return code = call(outputs);
    end(std::to_string(code) + (code == kSuccess ? outputs : ""));
    return code;
  }
  void close();

  // It is closed, or in a call that began before `stuckBefore`.
  bool settled(Nanos stuckBefore) const;
  // A call in flight is given as a hang.
  std::string text() const;

 private:
  void begin(const std::string& label);
  void end(const std::string& answer);

  mutable std::mutex mutex_;
  std::string text_;
  Nanos callingSince_ = kNever;
  bool closed_ = false;
};

std::string quoted(const std::string& text);

// Asks everything that gpu-native may ask of a GPU, and every field.
void transcribeGpu(const Api& api, unsigned index, Transcript& transcript);

}  // namespace gpu_native::nvml
