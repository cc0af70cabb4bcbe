#include "core/ring.h"

#include <algorithm>
#include <cstring>

namespace gpu_native {
namespace {

constexpr size_t kHead = 0;
constexpr size_t kTail = 1;
constexpr uint32_t kLayoutFlag = 0x80000000;
constexpr size_t kLayoutRepeats = 8;

uint64_t pack(size_t low, size_t high) { return low | static_cast<uint64_t>(high) << 32; }

uint64_t bitsOf(double value) {
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

size_t layoutWords(const std::string& json) { return Ring::kHeaderWords + (json.size() + 7) / 8; }
size_t rowWords(const Row& row) { return Ring::kHeaderWords + row.slots().size(); }

}  // namespace

Ring::Ring(SharedMemory memory, Layouts layouts)
    : control_(memory.words),
      data_(memory.words + kControlWords),
      capacity_(memory.size - kControlWords),
      layouts_(layouts) {}

double Ring::bytesToKeep(double rowWords, size_t layoutBytes) {
  // Rows in the oldest eighth may have lost their layout.
  const double kept = rowWords * 8 + static_cast<double>(layoutBytes * (kLayoutRepeats + 1));
  return kept * kLayoutRepeats / (kLayoutRepeats - 1);
}

bool Ring::needsLayout(const Stream& stream, const Row& row) const {
  if (stream.layoutId != row.layoutId()) return true;
  return layouts_ == Layouts::kRepeated &&
         head_ - stream.layoutPosition > capacity_ / kLayoutRepeats;
}

size_t Ring::cost(const Stream& stream, const Row& row) const {
  return rowWords(row) + (needsLayout(stream, row) ? layoutWords(row.description()) : 0);
}

void Ring::write(Stream& stream, const Row& row, Nanos time) {
  const uint32_t number = stream.nextRow++;
  if (cost(stream, row) > capacity_) return;
  if (needsLayout(stream, row)) {
    stream.layoutId = row.layoutId();
    stream.layoutPosition = head_;
    writeLayout(stream.id, stream.layoutId, row.description());
  }
  reserve(rowWords(row));
  put(pack(rowWords(row), stream.id));
  put(pack(stream.layoutId, number));
  put(bitsOf(toMillis(time)));
  for (const Slot slot : row.slots()) put(bitsOf(row.value(slot)));
  publish();
}

void Ring::end(const Stream& stream) { writeLayout(stream.id, 0, {}); }

void Ring::writeLayout(uint32_t stream, uint32_t layoutId, const std::string& json) {
  reserve(layoutWords(json));
  put(pack(layoutWords(json) | kLayoutFlag, stream));
  put(pack(layoutId, json.size()));
  put(0);
  for (size_t offset = 0; offset < json.size(); offset += 8) {
    uint64_t word = 0;
    std::memcpy(&word, json.data() + offset, std::min<size_t>(8, json.size() - offset));
    put(word);
  }
  publish();
}

void Ring::reserve(size_t words) {
  if (head_ + words <= tail_ + capacity_) return;
  do {
    const uint64_t header = __atomic_load_n(&data_[tail_ % capacity_], __ATOMIC_RELAXED);
    // JavaScript can write to the memory, so a length is not trusted to end the loop.
    tail_ = std::min(head_, tail_ + std::max<uint64_t>(header & (kLayoutFlag - 1), 1));
  } while (head_ + words > tail_ + capacity_);
  __atomic_exchange_n(&control_[kTail], tail_, __ATOMIC_ACQ_REL);
}

void Ring::put(uint64_t word) {
  __atomic_store_n(&data_[headIndex_], word, __ATOMIC_RELAXED);
  if (++headIndex_ == capacity_) headIndex_ = 0;
  ++head_;
}

void Ring::publish() { __atomic_store_n(&control_[kHead], head_, __ATOMIC_RELEASE); }

}  // namespace gpu_native
