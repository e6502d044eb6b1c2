#pragma once

#include <cstdint>
#include <vector>

#include "ferry/runtime/program/buffer_use.h"

namespace ferry {

// Hands out the pinned memory through which the disk's bytes pass, round and round. The steps' uses
// then make a read wait for whatever had its slot a lap ago, and for nothing later.
class StagingRing {
 public:
  StagingRing(int32_t allocation, int64_t capacity);

  // The size of the pieces in which that many bytes should pass, in at least `least_count`.
  int64_t PieceBytes(int64_t bytes, int64_t least_count) const;

  // Aligned like `disk_offset` if that can be done, so that the drive can reach it directly. The
  // ring grows if what is held leaves no room.
  Slice Take(int64_t bytes, int64_t disk_offset);
  // Until it is released, no other slot shares its bytes.
  void Hold(const Slice& slot) { held_.push_back(slot); }
  void Release(const Slice& slot) { std::erase(held_, slot); }

  int32_t allocation() const { return allocation_; }
  int64_t used_bytes() const { return used_bytes_; }

 private:
  const int32_t allocation_;
  int64_t capacity_;
  const int64_t alignment_;
  const int64_t most_piece_bytes_;
  int64_t cursor_ = 0;
  int64_t used_bytes_ = 0;
  std::vector<Slice> held_;
};

}  // namespace ferry
