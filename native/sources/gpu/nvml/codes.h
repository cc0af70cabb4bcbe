// What NVML's return codes mean to us.

#pragma once

#include <string>

#include "sources/gpu/nvml/abi.h"

namespace gpu_native::nvml {

// Asking again will not help, though another way of asking may.
inline bool meansUnsupported(Return code) {
  return code == kNotSupported || code == kNoPermission || code == kFunctionNotFound ||
         code == kInvalidArgument || code == kNotFound || code == kVgpuEccNotSupported ||
         code == kArgumentVersionMismatch || code == kDeprecated;
}

// The handle is of no more use.
inline bool meansLost(Return code) {
  return code == kGpuIsLost || code == kGpuNotFound || code == kUninitialized ||
         code == kDriverNotLoaded;
}

inline const char* meaningOf(Return code) {
  switch (code) {
    case kSuccess: return "success";
    case kUninitialized: return "NVML is not initialized";
    case kInvalidArgument: return "not known to this driver";
    case kNotSupported:
    case kVgpuEccNotSupported: return "not supported by this GPU or its mode";
    case kNoPermission: return "no permission";
    case kNotFound: return "not found";
    case kInsufficientPower: return "the GPU's power cables are not attached";
    case kDriverNotLoaded: return "the NVIDIA kernel driver is not loaded";
    case kTimeout: return "the driver timed out";
    case kLibraryNotFound: return "a library was not found";
    case kFunctionNotFound:
    case kArgumentVersionMismatch: return "this driver is too old for it";
    case kGpuIsLost: return "the GPU has fallen off the bus or is otherwise lost";
    case kResetRequired: return "the GPU needs a reset";
    case kOperatingSystem: return "the operating system blocked access to the GPU";
    case kDriverMismatch: return "the library and the kernel driver have different versions";
    case kDeprecated: return "removed from this driver";
    case kGpuNotFound: return "the GPU was not found";
    default: return "the driver reported an error";
  }
}

inline const char* cureFor(Return code) {
  switch (code) {
    case kDriverNotLoaded:
      return "load the driver with `sudo modprobe nvidia`; in a container, pass `--gpus all`";
    case kDriverMismatch:
      return "the driver was upgraded but not reloaded: reboot, or reload the nvidia modules";
    case kNoPermission:
    case kOperatingSystem:
      return "give this user read and write access to /dev/nvidiactl and /dev/nvidia[0-9]*";
    case kGpuIsLost:
    case kGpuNotFound:
    case kResetRequired:
      return "look for Xid lines in `sudo dmesg`; reset the GPU with `nvidia-smi -r`, or reboot";
    case kFunctionNotFound: return "this is not NVIDIA's library: check nvmlLibrary";
    default: return "see whether `nvidia-smi` works, and look for NVRM lines in `sudo dmesg`";
  }
}

inline std::string describe(Return code) {
  return std::string(meaningOf(code)) + " (NVML error " + std::to_string(code) + ")";
}

}  // namespace gpu_native::nvml
