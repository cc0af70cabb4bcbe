#pragma once

namespace gpu_native {

// `process.exit()` runs no cleanup hooks, and then the destructors of vendor libraries run while
// lanes are alive. At exit the gate lets no new job in, and gives those in flight a moment to end.
class ExitGate {
 public:
  // Held while a lane has work.
  class Pass {
   public:
    Pass();
    ~Pass();
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;

    // Before each job. Once the process is exiting, this never returns.
    void check() const;
  };

  // Handlers run last in, first out, so call this after loading a library. Repeats are harmless.
  static void closeAtExit();
};

}  // namespace gpu_native
