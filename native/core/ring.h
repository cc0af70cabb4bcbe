// The writing half of the ring protocol. lib/core/ring.ts is the reading half.
//
// The memory is 64-bit words: `head`, `tail`, then the data. Positions count words from the start
// and never wrap; a position's word is data[position % capacity]. Records lie in [tail, head):
//
//   word  low half                         high half
//   0     length in words, | kLayoutFlag   stream (one for each reader)
//   1     layout id                        row: its number in the stream; layout: bytes of JSON
//   2     row: CLOCK_MONOTONIC in ms, a double
//   3...  row: one double for each series; layout: JSON, or nothing when the stream has ended
//
// Ordering, which must hold on arm64 as well as on x86:
//   writer  exchanges `tail` past what it will overwrite (acquire-release), writes the record,
//           then stores `head` (release).
//   reader  loads `head` (acquire), copies, then adds 0 to `tail` (sequentially consistent) and
//           discards what it copied from before that tail.
// `head` makes every record below it visible. The two read-modify-writes of `tail` are totally
// ordered: if the reader's is first, its copy happens before the overwrite; otherwise it sees the
// new tail. A plain atomic load would not do: arm64 may finish the copy's loads after it, and
// JavaScript has no fence.

#pragma once

#include <cstddef>
#include <cstdint>

#include "core/clock.h"
#include "core/row.h"

namespace gpu_native {

// Zeroed and 8-byte aligned. JavaScript owns it.
struct SharedMemory {
  uint64_t* words = nullptr;
  size_t size = 0;  // In words.
};

// One thread writes at a time: the scheduler's lock sees to that.
class Ring {
 public:
  static constexpr size_t kControlWords = 2;
  static constexpr size_t kHeaderWords = 3;

  // What a ring remembers of one reader.
  struct Stream {
    uint32_t id = 0;
    uint32_t nextRow = 0;
    uint32_t layoutId = 0;
    uint64_t layoutPosition = 0;
  };

  enum class Layouts {
    kOnce,
    // Written again every eighth of the ring, for a cursor that starts late or falls behind.
    kRepeated,
  };

  Ring(SharedMemory memory, Layouts layouts);

  // A row too large for the ring is left out, and cursors count it as lost.
  void write(Stream& stream, const Row& row, Nanos time);
  void end(const Stream& stream);

  size_t capacity() const { return capacity_; }
  // The words that `write` would take.
  size_t cost(const Stream& stream, const Row& row) const;
  // The size at which a cursor can still read `rowWords` of rows when layouts are repeated.
  static double bytesToKeep(double rowWords, size_t layoutBytes);

 private:
  bool needsLayout(const Stream& stream, const Row& row) const;
  void writeLayout(uint32_t stream, uint32_t layoutId, const std::string& json);
  void reserve(size_t words);
  void put(uint64_t word);
  void publish();

  uint64_t* control_;
  uint64_t* data_;
  size_t capacity_;
  Layouts layouts_;
  uint64_t head_ = 0;
  uint64_t tail_ = 0;
  size_t headIndex_ = 0;
};

}  // namespace gpu_native
