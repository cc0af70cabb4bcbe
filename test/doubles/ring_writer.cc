// An addon that writes to a ring as fast as it can. Row n holds n in every slot, and the layout
// changes every kRowsPerLayout rows between two widths.

#include <node_api.h>

#include <atomic>
#include <thread>

#include "core/ring.h"

namespace {

using namespace gpu_native;

constexpr uint32_t kRowsPerLayout = 1000;

std::atomic<bool> running{false};
std::thread writer;

Row makeRow(int width) {
  Layout layout;
  for (int64_t slot = 0; slot < width; ++slot) layout.add("hw.power", {{"i", slot}});
  Row row("racer", {});
  row.declare(std::move(layout));
  return row;
}

void write(SharedMemory memory) {
  Ring ring(memory, Ring::Layouts::kRepeated);
  Ring::Stream stream{1};
  Row rows[] = {makeRow(3), makeRow(20)};
  for (uint32_t number = 0; running; ++number) {
    Row& row = rows[number / kRowsPerLayout % 2];
    for (const Slot slot : row.slots()) row.set(slot, number);
    ring.write(stream, row, number * kMillisecond);
  }
}

napi_value start(napi_env env, napi_callback_info info) {
  size_t count = 1;
  napi_value array;
  napi_get_cb_info(env, info, &count, &array, nullptr, nullptr);
  size_t length = 0;
  void* data = nullptr;
  napi_get_typedarray_info(env, array, nullptr, &length, &data, nullptr, nullptr);
  running = true;
  writer = std::thread(write, SharedMemory{static_cast<uint64_t*>(data), length});
  return nullptr;
}

napi_value stop(napi_env, napi_callback_info) {
  running = false;
  writer.join();
  return nullptr;
}

}  // namespace

NAPI_MODULE_INIT() {
  const napi_property_descriptor functions[] = {
      {"start", nullptr, start, nullptr, nullptr, nullptr, napi_default, nullptr},
      {"stop", nullptr, stop, nullptr, nullptr, nullptr, napi_default, nullptr},
  };
  napi_define_properties(env, exports, 2, functions);
  return exports;
}
