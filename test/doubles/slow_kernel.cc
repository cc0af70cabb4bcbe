// Preloaded, it makes the kernel slow in two ways:
// - statvfs on a folder does not return while it holds a file named "hang", and adds a byte to that
//   file for each such call;
// - reading a file named scaling_cur_freq takes 10 ms, as on x86 before Linux 5.18.

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <string>

template <typename Function>
static Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

static int statvfsAfterHang(const char* name, const char* path, void* result) {
  const std::string marker = std::string(path) + "/hang";
  const int file = open(marker.c_str(), O_WRONLY | O_APPEND);
  if (file >= 0 && (write(file, "x", 1) != 1 || close(file) != 0)) return -1;
  while (access(marker.c_str(), F_OK) == 0) usleep(5000);
  return original<int(const char*, void*)>(name)(path, result);
}

static ssize_t preadAfterSleep(const char* name, int file, void* buffer, size_t size,
                               off_t offset) {
  char path[4096] = {};
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  if (readlink(link.c_str(), path, sizeof path - 1) > 0 &&
      std::string(path).find("scaling_cur_freq") != std::string::npos) {
    usleep(10000);
  }
  return original<ssize_t(int, void*, size_t, off_t)>(name)(file, buffer, size, offset);
}

extern "C" int statvfs(const char* path, void* result) {
  return statvfsAfterHang("statvfs", path, result);
}

extern "C" int statvfs64(const char* path, void* result) {
  return statvfsAfterHang("statvfs64", path, result);
}

extern "C" ssize_t pread64(int file, void* buffer, size_t size, off_t offset) {
  return preadAfterSleep("pread64", file, buffer, size, offset);
}
