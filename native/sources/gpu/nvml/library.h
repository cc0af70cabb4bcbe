#pragma once

#include <string>

#include "core/shared_library.h"
#include "core/source.h"
#include "replay/control.h"
#include "sources/gpu/nvml/abi.h"

namespace gpu_native::nvml {

// No member is null: a function that the library lacks returns kFunctionNotFound.
struct Api {
#define GPU_NATIVE_MEMBER(name, parameters) Return(*name) parameters;
  GPU_NATIVE_NVML_FUNCTIONS(GPU_NATIVE_MEMBER)
#undef GPU_NATIVE_MEMBER
};

struct LibraryOptions {
  std::string path;  // Empty to search for the driver's.
  std::string hostRoot;
  std::string replayScenario;  // Makes `path` a replay library, with a machine of our own.

  static LibraryOptions from(const Settings& settings) {
    return {settings.text("nvmlLibrary"), settings.text("hostRoot"),
            settings.text("replayScenario")};
  }
};

// Loads and initializes NVML, and undoes both. Not thread-safe.
class Library {
 public:
  explicit Library(LibraryOptions options) : options_(std::move(options)) {}
  ~Library();

  Status start();
  void stop();
  // Of the last start; kLibraryNotFound if it did not get that far.
  Return initCode() const { return initCode_; }
  // Gives a replay another scenario. Calls may be in flight.
  void replay(const std::string& scenario);

  // Must be called on a thread before a call that takes no handle.
  void enterThread() const {
    if (replayMachine_) replay_.select(replayMachine_);
  }
  const Api& api() const { return api_; }
  const std::string& driverVersion() const { return driverVersion_; }

 private:
  Status load();
  Status loadReplay();

  LibraryOptions options_;
  SharedLibrary library_;
  Api api_{};
  bool initialized_ = false;
  Return initCode_ = kLibraryNotFound;
  std::string driverVersion_;
  struct {
    decltype(&gpuNativeReplayCreate) create;
    decltype(&gpuNativeReplaySelect) select;
    decltype(&gpuNativeReplayUpdate) update;
    decltype(&gpuNativeReplayDestroy) destroy;
  } replay_{};
  void* replayMachine_ = nullptr;
};

}  // namespace gpu_native::nvml
