#pragma once

#include <pthread.h>

#include <mutex>

#include "core/clock.h"

namespace gpu_native {

using Lock = std::unique_lock<std::mutex>;

// Built against glibc 2.28, std::condition_variable times out by the wall clock, which can step.
class Condition {
 public:
  Condition() {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition_, &attributes);
    pthread_condattr_destroy(&attributes);
  }
  ~Condition() { pthread_cond_destroy(&condition_); }
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;

  // False once `deadline` has passed. May wake for no reason.
  bool waitUntil(Lock& lock, Nanos deadline) {
    const timespec until = toTimespec(deadline);
    return pthread_cond_timedwait(&condition_, lock.mutex()->native_handle(), &until) == 0;
  }

  void notifyAll() { pthread_cond_broadcast(&condition_); }

 private:
  pthread_cond_t condition_;
};

}  // namespace gpu_native
