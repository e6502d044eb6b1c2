// The bytes that a step touches: the only source of order between steps.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferry {

// Moves a slice with each iteration of a loop, so that one iteration's transfer need not wait for
// the next one's compute: in the loop's n-th iteration of the run, the slice is
// `(n % count) * stride` bytes further on. All rotating slices of a loop have the same count.
struct Rotation {
  int32_t loop = -1;
  int32_t count = 1;
  int64_t stride = 0;
  friend bool operator==(const Rotation&, const Rotation&) = default;
};

// A byte range of one of a program's allocations.
struct Slice {
  int32_t allocation = 0;
  int64_t offset = 0;
  int64_t size = 0;
  Rotation rotation;

  Slice Part(int64_t start, int64_t bytes) const {
    return {allocation, offset + start, bytes, rotation};
  }
  friend bool operator==(const Slice&, const Slice&) = default;
};

enum class UseKind : uint8_t {
  kRead,     // Needs the contents and keeps them.
  kWrite,    // Defines the contents. An update in place is a read and a write.
  kScratch,  // Writes, and leaves nothing of use.
  kConsume,  // Needs the contents and destroys them.
};

struct BufferUse {
  Slice slice;
  UseKind kind = UseKind::kRead;

  bool writes() const { return kind != UseKind::kRead; }
  bool needs_contents() const { return kind == UseKind::kRead || kind == UseKind::kConsume; }
  friend bool operator==(const BufferUse&, const BufferUse&) = default;
};

using BufferUses = std::vector<BufferUse>;

inline BufferUse Reads(Slice slice) { return {slice, UseKind::kRead}; }
inline BufferUse Writes(Slice slice) { return {slice, UseKind::kWrite}; }
inline BufferUse Scratch(Slice slice) { return {slice, UseKind::kScratch}; }
inline BufferUse Consumes(Slice slice) { return {slice, UseKind::kConsume}; }

// Whether the two, within one iteration, share a byte that at least one of them writes.
bool Conflict(const BufferUse& a, const BufferUse& b);

std::string ToString(const Slice& slice);

}  // namespace ferry
