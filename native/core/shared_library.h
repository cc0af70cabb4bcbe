#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "core/exit_gate.h"

namespace gpu_native {

// A library loaded at run time, whose symbols are all optional.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  SharedLibrary(const SharedLibrary&) = delete;
  SharedLibrary& operator=(const SharedLibrary&) = delete;
  ~SharedLibrary() { close(); }

  // Returns the loader's message, or nothing on success.
  std::string open(const std::string& path) {
    close();
    handle_ = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (!handle_) return dlerror();
    ExitGate::closeAtExit();
    return {};
  }

  void close() {
    if (handle_) dlclose(std::exchange(handle_, nullptr));
  }

  // Leaves `function` null if the library lacks it.
  template <typename Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
  }

 private:
  void* handle_ = nullptr;
};

}  // namespace gpu_native
