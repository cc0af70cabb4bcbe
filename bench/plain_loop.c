// The peer of a watch: one thread that asks each GPU for its instant power on the same timer.
// Usage: plain_loop LIBRARY SCENARIO_FILE HZ SECONDS. Prints its ticks and its CPU seconds.

#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { kMostGpus = 64, kFieldPowerInstant = 186, kSecond = 1000000000 };

struct field_value {
  unsigned id, scope;
  long long timestamp, latency;
  unsigned type, code;
  unsigned value, unused;
};

static int64_t now(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

static void* wait_for_ever(void* unused) {
  pause();
  return unused;
}

int main(int count, char** arguments) {
  if (count != 5) return 2;
  // In a process with one thread, glibc skips the atomics of the library's locks.
  pthread_t second;
  pthread_create(&second, NULL, wait_for_ever, NULL);

  void* library = dlopen(arguments[1], RTLD_NOW);
  FILE* file = fopen(arguments[2], "r");
  char* scenario = NULL;
  size_t size = 0;
  if (!library || !file || getdelim(&scenario, &size, '\0', file) < 0) return 1;

  void* (*create)(const char*) = dlsym(library, "gpuNativeReplayCreate");
  void (*choose)(void*) = dlsym(library, "gpuNativeReplaySelect");
  unsigned (*init)(void) = dlsym(library, "nvmlInit_v2");
  unsigned (*get_handle)(unsigned, void**) = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
  unsigned (*get_fields)(void*, int, struct field_value*) =
      dlsym(library, "nvmlDeviceGetFieldValues");
  choose(create(scenario));
  if (init() != 0) return 1;
  void* gpus[kMostGpus];
  unsigned gpu_count = 0;
  while (gpu_count < kMostGpus && get_handle(gpu_count, &gpus[gpu_count]) == 0) ++gpu_count;

  prctl(PR_SET_TIMERSLACK, 1000);
  const int64_t period = kSecond / atoi(arguments[3]);
  const int64_t start = now(CLOCK_MONOTONIC), cpu_start = now(CLOCK_PROCESS_CPUTIME_ID);
  const int64_t end = start + (int64_t)atoi(arguments[4]) * kSecond;
  long ticks = 0;
  for (int64_t time = start; time < end; time = now(CLOCK_MONOTONIC), ++ticks) {
    for (unsigned gpu = 0; gpu < gpu_count; ++gpu) {
      struct field_value power = {.id = kFieldPowerInstant};
      if (get_fields(gpus[gpu], 1, &power) != 0 || power.code != 0) return 1;
    }
    const int64_t next = start + ((time - start) / period + 1) * period;
    const struct timespec until = {next / kSecond, next % kSecond};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
  }
  printf("%ld %f\n", ticks, (double)(now(CLOCK_PROCESS_CPUTIME_ID) - cpu_start) / kSecond);
  return 0;
}
