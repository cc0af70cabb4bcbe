// What the replay library exports besides NVML's functions.
//
// A thread that has selected no machine gets the one described by the file LIBRARY.scenario beside
// the library, read again whenever it changes. A copy of the library named libnvidia-ml.so.1 can
// thus stand in for the driver's in any program.

#pragma once

#define GPU_NATIVE_EXPORT extern "C" __attribute__((visibility("default")))

// Null if the scenario is malformed. scenario.h has its format.
GPU_NATIVE_EXPORT void* gpuNativeReplayCreate(const char* scenario);
// Totals whose start is the same go on from where they are, and new faults are timed from now.
// A malformed scenario changes nothing.
GPU_NATIVE_EXPORT void gpuNativeReplayUpdate(void* machine, const char* scenario);
// Chooses the machine for this thread's calls that take no handle.
GPU_NATIVE_EXPORT void gpuNativeReplaySelect(void* machine);
GPU_NATIVE_EXPORT void gpuNativeReplayDestroy(void* machine);
