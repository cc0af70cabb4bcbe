#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <mutex>

#include "core/clock.h"

namespace gpu_native {

using Lock = std::unique_lock<std::mutex>;

// A condition variable on the monotonic clock. The standard one follows the wall clock when it is
// built against glibc 2.28, and takes a second system call for each wake-up.
class Alarm {
 public:
  // False once `deadline` has passed. May wake for no reason.
  bool waitUntil(Lock& lock, Nanos deadline) {
    const timespec until = toTimespec(deadline);
    const uint32_t seen = rings_.load(std::memory_order_relaxed);
    lock.unlock();
    const bool timedOut = syscall(SYS_futex, &rings_, FUTEX_WAIT_BITSET_PRIVATE, seen, &until,
                                  nullptr, FUTEX_BITSET_MATCH_ANY) != 0 &&
                          errno == ETIMEDOUT;
    lock.lock();
    return !timedOut;
  }

  // Needs the waiters' lock.
  void ring() {
    rings_.fetch_add(1, std::memory_order_relaxed);
    syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  std::atomic<uint32_t> rings_{0};
};

}  // namespace gpu_native
